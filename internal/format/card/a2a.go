package card

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// The members of an A2A card that list interfaces. In A2A 0.3 the root is an
// interface too.
const (
	SupportedInterfaces  = "supportedInterfaces"  // A2A 1.0
	AdditionalInterfaces = "additionalInterfaces" // A2A 0.3
)

// An Interface is an endpoint as it stands in one place of an A2A card.
type Interface struct {
	Endpoint
	// DropsLegacy says that no client takes it for A2A 0.3. Some take an interface
	// for that wherever it stands, unless it has a later version of its own.
	DropsLegacy bool
	// Tenant selects the agent among those at its URL, or is "".
	Tenant string
}

// A place is an object of an A2A card that may hold a url.
type place struct {
	object jsondoc.Value
	list   string
}

// readA2A reads an Agent Card of A2A 0.3 or 1.0, or one that mixes the two.
func readA2A(root jsondoc.Value, base string) (Card, error) {
	c := Card{Version: root.Get("version").Text()}
	for _, p := range places(root) {
		for _, url := range Spellings(p.object, "url") {
			if url.Text() == "" {
				continue
			}
			if len(c.Interfaces)+len(c.Omitted) == limit.Endpoints.Max {
				// To drop the rest would hide them from a policy.
				return Card{}, limit.Endpoints.Exceeded()
			}
			found, err := p.read(url.Text(), base)
			if err != nil {
				c.omit(url.Text(), err)
				continue
			}
			c.add(found.Endpoint)
			c.Interfaces = append(c.Interfaces, found)
		}
	}
	c.explain(namesNoEndpoint)
	return c, nil
}

// places returns the places of a card, the root first. Clients of
// both versions use a mixed card, so all count.
func places(root jsondoc.Value) []place {
	listed := func(name string) []place {
		var found []place
		for _, list := range Spellings(root, name) {
			for element := range list.Elements() {
				if element.IsObject() {
					found = append(found, place{object: element, list: name})
				}
			}
		}
		return found
	}
	own := []place{{object: root}}
	return slices.Concat(own, listed(SupportedInterfaces), listed(AdditionalInterfaces))
}

var a2aTransports = map[string]Transport{
	"":           JSONRPC, // the default of A2A 0.3
	"jsonrpc":    JSONRPC,
	"jsonrpc2":   JSONRPC,
	"jsonrpc2.0": JSONRPC,
	"httpjson":   HTTPJSON,
	"rest":       HTTPJSON,
	"grpc":       GRPC,
}

// hostAndPort matches an address in gRPC's own form, which has no scheme.
var hostAndPort = lazy.Regexp(`^[^/]+:[0-9]+$`)

// binding returns the transport as the card spells it.
func (p place) binding() string {
	if p.list == "" {
		return spelledText(p.object, "preferredTransport")
	}
	return cmp.Or(spelledText(p.object, "protocolBinding"), spelledText(p.object, "transport"))
}

// read returns the interface that address makes in this place.
func (p place) read(address, base string) (Interface, error) {
	transport, known := a2aTransports[foldTransport(p.binding())]
	if !known {
		return Interface{}, unknownTransport(address, p.binding())
	}

	if transport == GRPC && hostAndPort().MatchString(address) {
		address = "https://" + address
	}
	url, err := URL(address, base)
	if err != nil {
		return Interface{}, err
	}

	ownVersion := spelledText(p.object, "protocolVersion")
	return Interface{
		Endpoint:    Endpoint{Protocol: ProtocolA2A, Transport: transport, URL: url},
		DropsLegacy: p.list == SupportedInterfaces && strings.HasPrefix(ownVersion, "1"),
		Tenant:      spelledText(p.object, "tenant"),
	}, nil
}

// Spells reports whether some A2A SDK takes the member for name. Those built on
// Protocol Buffers or Pydantic also read snake_case, and Go's ignores case.
func Spells(member, name string) bool {
	return strings.EqualFold(strings.ReplaceAll(member, "_", ""), name)
}

// Spellings returns every member of an object that spells name.
func Spellings(object jsondoc.Value, name string) []jsondoc.Value {
	var values []jsondoc.Value
	for member, value := range object.Members() {
		if Spells(member, name) {
			values = append(values, value)
		}
	}
	return values
}

func spelledText(object jsondoc.Value, name string) string {
	for _, value := range Spellings(object, name) {
		if value.IsString() {
			return value.Text()
		}
	}
	return ""
}
