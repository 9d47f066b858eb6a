package judge

import (
	"slices"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/verify"
)

// readEndpoints sets where a verified or approved entry may be reached.
func (t *task) readEndpoints() {
	if t.Verdict.Status != verify.Verified && !t.Allowed() {
		return
	}
	client := t.walk.Verify.HTTPClient
	if t.Allowed() && t.isLive() {
		url, err := card.URL(t.Claimed().URL(), "")
		if err == nil && fetch.CheckEndpoint(client, url) == nil {
			t.LiveURL = url
		}
	}
	if !t.ReadAs.IsCard() {
		return
	}

	// A publisher must not be able to point a client at its user's own network.
	t.Card = t.readCard()
	var refused error
	t.Card.Endpoints = slices.DeleteFunc(t.Card.Endpoints, func(endpoint card.Endpoint) bool {
		err := fetch.CheckEndpoint(client, endpoint.URL)
		if refused == nil {
			refused = err
		}
		return err != nil
	})
	if refused != nil && len(t.Card.Endpoints) == 0 {
		t.Card.Problem = problem.Describe(refused)
	}
}

// isLive reports whether a url, and not the bytes there, is what was signed or approved.
func (t *task) isLive() bool {
	return t.Claimed().URL() != "" && t.Digest() == "" && t.Input.Artifact == nil
}

// readCard reads the card of an entry that is verified or approved.
func (t *task) readCard() card.Card {
	verified := t.Input.Entry
	vouched := card.Vouched{URL: !verified.Authentic() || verified.Signed().Covers("url"), Unpinned: t.isLive()}
	if t.Input.Artifact != nil {
		vouched.Artifact = t.Input.Artifact.Content
	}
	c, err := card.Of(t.ReadAs, t.Claimed(), vouched)
	if err != nil {
		return card.Card{Problem: problem.Describe(err)}
	}
	return c
}
