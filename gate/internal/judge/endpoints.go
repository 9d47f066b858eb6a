package judge

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/verify"
)

// readEndpoints sets where a verified or approved entry may be reached.
func (t *task) readEndpoints() {
	isAdmitted := t.assessed != nil && t.assessed.Allow && !t.Claimed().IsNested()
	if t.verdict.Status != verify.Verified && !isAdmitted {
		return
	}
	client := t.gathering.Verify.HTTPClient
	if isAdmitted && t.isLive() {
		url, err := card.URL(t.Claimed().URL(), "")
		if err == nil && fetch.CheckEndpoint(client, url) == nil {
			t.liveURL = url
		}
	}
	if !t.readAs.IsCard() {
		return
	}

	t.cardInput = t.inputOfCard()
	if t.last != nil && t.last.cardInput == t.cardInput {
		t.card = t.last.card
		return
	}
	// A publisher must not be able to point a client at its user's own network.
	t.card = t.readCard()
	var refused error
	t.card.Endpoints = slices.DeleteFunc(t.card.Endpoints, func(endpoint card.Endpoint) bool {
		err := fetch.CheckEndpoint(client, endpoint.URL)
		if err != nil {
			reason := fmt.Sprintf("%q may not be reached: %s", endpoint.URL, problem.Describe(err))
			t.card.Omitted = append(t.card.Omitted, card.Omitted{URL: endpoint.URL, Reason: reason})
			refused = cmp.Or(refused, err)
		}
		return err != nil
	})
	if refused != nil && len(t.card.Endpoints) == 0 {
		t.card.Problem = problem.Describe(refused)
	}
}

// isLive reports whether a url, and not the bytes there, is what was signed or approved.
func (t *task) isLive() bool {
	return t.Claimed().URL() != "" && t.Claimed().Digest() == "" && t.Artifact == nil
}

// A cardInput is all that a card depends on, beside its entry and the rules.
type cardInput struct {
	readAs               mediatype.Type
	isURLVouched, isLive bool
	// artifact is the digest of the bytes at hand, or "".
	artifact catalog.Digest
}

func (t *task) inputOfCard() cardInput {
	isURLVouched := !t.Verified.Authentic() || t.Verified.Signed().Covers("url")
	in := cardInput{readAs: t.readAs, isURLVouched: isURLVouched, isLive: t.isLive()}
	if t.Artifact != nil && len(t.Artifact.Content) > 0 {
		in.artifact = t.Artifact.Digest
	}
	return in
}

// readCard reads the card of an entry that is verified or approved.
func (t *task) readCard() card.Card {
	in := t.inputOfCard()
	vouched := card.Vouched{URL: in.isURLVouched, Unpinned: in.isLive, Vars: t.Vars()}
	if t.Artifact != nil {
		vouched.Artifact = t.Artifact.Content
	}
	c, err := card.Of(t.readAs, t.Claimed(), vouched)
	if err != nil {
		return card.Card{Problem: problem.Describe(err)}
	}
	return c
}

// endpoints returns the URLs of the entry's card, each once, or its url if it is not pinned.
func (e *Entry) endpoints() []string {
	if e.liveURL != "" {
		return []string{e.liveURL}
	}
	var urls []string
	for _, endpoint := range e.card.Endpoints {
		if !slices.Contains(urls, endpoint.URL) {
			urls = append(urls, endpoint.URL)
		}
	}
	return urls
}
