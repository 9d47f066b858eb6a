package a2a

import (
	"net/http"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// isCardPath reports whether a path asks for the public card, by today's name
// or the older one. The live card is never fetched: nobody vouches for it.
func isCardPath(segments []string) bool {
	path := "/" + strings.ToLower(strings.Join(segments, "/"))
	return strings.HasSuffix(path, "/.well-known/agent-card.json") || strings.HasSuffix(path, "/.well-known/agent.json")
}

// isExtendedCardMethod knows "GetExtendedAgentCard" (1.0) and "agent/getAuthenticatedExtendedCard" (0.3).
func isExtendedCardMethod(method string) bool {
	return strings.HasSuffix(strings.ToLower(method), "card")
}

// serveCard answers with the verified card.
func (x *exchange) serveCard() error {
	if x.r.Method != http.MethodGet && x.r.Method != http.MethodHead {
		return fail(http.StatusMethodNotAllowed, "bad_method", "the card is read with GET")
	}
	rewritten, err := x.agent.publicCard()
	if err != nil {
		return err
	}
	x.w.Header().Set("Content-Type", string(mediatype.JSON))
	x.status = http.StatusOK
	_, err = x.w.Write(rewritten)
	return err
}

// publicCard returns the verified card, with the gate's URLs and security.
func (a *Agent) publicCard() ([]byte, error) {
	if a.Card == nil {
		return nil, fail(http.StatusNotFound, "no_card", "the entry is unpinned, so it has no verified card")
	}
	if !slices.ContainsFunc(a.Endpoints, isRelayed) {
		return nil, fail(http.StatusNotFound, "no_endpoint", "the agent has no JSON-RPC or HTTP+JSON interface")
	}
	rewritten, err := card.Rewrite(a.Card, a.CardURL, a.urlOf)
	if err != nil {
		return nil, err
	}
	return []byte(a.Security.replaceIn(jsondoc.Value(rewritten), false)), nil
}

// passExtendedCard passes on the agent's answer to a request for its extended
// card. Clients replace their card with that one, so it must lead to the gate too.
func (x *exchange) passExtendedCard(resp *http.Response) error {
	unreadable := func(err error) error {
		return fail(http.StatusBadGateway, "bad_card", "the agent's extended card cannot be read: %v", err)
	}
	body, err := limit.Card.ReadAll(resp.Body)
	if err != nil {
		return unreadable(err)
	}
	doc, err := jsondoc.Parse(body)
	if err != nil {
		return unreadable(err)
	}

	answer := doc.Root
	switch {
	case answer.Get("result") != jsondoc.Absent:
		extended, err := x.agent.extendedCard(answer.Get("result"))
		if err != nil {
			return unreadable(err)
		}
		answer = answer.Filter(isEnvelope).Set("result", x.agent.Security.replaceIn(extended, false))
	case answer.Get("error") != jsondoc.Absent:
		answer = answer.Filter(isEnvelope)
	default:
		answer, err = x.agent.extendedCard(answer)
		if err != nil {
			return unreadable(err)
		}
		answer = x.agent.Security.replaceIn(answer, x.method == getLegacyCard.String())
	}
	x.writeHeader(resp)
	x.witness.keep([]byte(answer))
	_, err = x.w.Write([]byte(answer))
	return err
}

func isEnvelope(member string) bool {
	return member == "jsonrpc" || member == "id" || member == "error"
}

// extendedCard keeps those interfaces of a live card that the verified one has.
// If that leaves none, as when the agent knows itself by an internal name, it
// gets those of the verified card.
func (a *Agent) extendedCard(live jsondoc.Value) (jsondoc.Value, error) {
	kept := false
	rewritten, err := card.Rewrite([]byte(live), a.CardURL, func(i card.Interface) string {
		if i.Tenant != "" && !hasTenant(a.interfacesAt(i.Endpoint), i.Tenant) {
			return ""
		}
		moved := a.urlOf(i)
		kept = kept || moved != ""
		return moved
	})
	extended := jsondoc.Value(rewritten)
	if err != nil || kept || a.Card == nil {
		return extended, err
	}

	public, err := a.publicCard()
	if err != nil {
		return jsondoc.Absent, err
	}
	for _, name := range []string{"url", "preferredTransport", card.AdditionalInterfaces, card.SupportedInterfaces} {
		extended = extended.Set(name, jsondoc.Value(public).Get(name))
	}
	return extended, nil
}
