package clientconfig

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// Cards returns an object from identifier to verified card. The result must
// hold the artifacts of its cards. client says which private addresses are allowed.
func Cards(result *gate.Result, client *http.Client) Config {
	var c Config
	cards := map[string]jsondoc.Value{}
	leavesToRelay := c.leavesToRelay(result)
	for _, e := range result.Newest() {
		if !mediatype.Type(e.ReadAs).IsCard() || leavesToRelay(e) {
			continue
		}
		if cards[e.Identifier] != jsondoc.Absent {
			c.warnf("the %s of %s is left out: a card of another type has that identifier", e.ReadAs, e.Identifier)
			continue
		}
		document, err := cardOf(e, client)
		if err != nil {
			c.leaveOut(e, problem.Describe(err))
			continue
		}
		cards[e.Identifier] = document
		if len(e.Interfaces) == 0 {
			c.warnf("%s has no endpoint: %s", e.Identifier, e.NoEndpoint)
		}
		c.askForHeaders(e, func(string) string { return "add it to each request" })
	}
	c.Document = cards
	c.Size = len(cards)
	return c
}

// cardOf returns e's card, unless it names an address that an SDK must not be
// given. The card cannot be printed without that address and still be the one
// that was verified.
func cardOf(e gate.Entry, client *http.Client) (jsondoc.Value, error) {
	claimed := jsondoc.Value(e.Claimed)
	artifact := e.Artifact
	if inline := claimed.Get("data"); inline != jsondoc.Absent {
		artifact = []byte(inline)
	}
	if artifact == nil {
		return jsondoc.Absent, errors.New("it is unpinned, so there is no verified card")
	}

	base := claimed.Get("url").Text()
	read, err := card.Read(mediatype.Type(e.ReadAs), artifact, base)
	if err != nil {
		return jsondoc.Absent, err
	}
	for _, endpoint := range read.Endpoints {
		if err := fetch.CheckEndpoint(client, endpoint.URL); err != nil {
			return jsondoc.Absent, fmt.Errorf("an SDK would connect to %s: %w", endpoint.URL, err)
		}
	}
	for _, omitted := range read.Omitted {
		if !omitted.Link && !isHarmless(omitted.URL, base, client) {
			return jsondoc.Absent, errors.New("an SDK might connect to an address that is no endpoint: " + omitted.Reason)
		}
	}

	doc, err := jsondoc.Parse(artifact)
	return doc.Root, err
}

var placeholder = regexp.MustCompile(`\{\w+\}`)

// isHarmless reports whether an address is no endpoint only for what an SDK may
// be able to handle: a transport of its own, or a template for its user to fill in.
func isHarmless(address, base string, client *http.Client) bool {
	address = placeholder.ReplaceAllString(address, "x")
	if rest, found := strings.CutPrefix(address, "wss://"); found {
		address = "https://" + rest
	}
	url, err := card.URL(address, base)
	return err == nil && fetch.CheckEndpoint(client, url) == nil
}
