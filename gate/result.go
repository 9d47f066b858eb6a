package gate

import (
	"net/http"
	"slices"
	"time"

	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/judge"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// A Result is a decision as of one moment. Resolve again to learn of a key or
// an entry that has since been withdrawn.
type Result struct {
	// Allowed is in the order of the manifest, or of the registry's scores.
	Allowed []Entry
	Refused []Refusal
	// Warnings, such as a registry that disagrees with a publisher, affect no decision.
	Warnings []string

	transport *transport
}

// An Entry is a resource that may be connected to.
type Entry struct {
	Identifier, Type, Version string
	// Signer is the publisher's identity, or "" for an entry approved by a lock.
	Signer string
	// Signed holds the members that are authenticated. For an entry approved by
	// a lock it is empty, and Claimed holds what was approved.
	Signed verify.Signed
	// Claimed is the JSON of the whole entry, signed or not.
	Claimed string
	// Artifact matches the signed or approved digest. It is nil for an unpinned
	// entry, whose bytes nobody vouches for.
	Artifact []byte
	// Endpoints are the https URLs in an MCP Server Card or A2A Agent Card, or
	// the url of an unpinned entry.
	Endpoints []string
	// Rule is the first rule of the policy that matched.
	Rule string
	// Until is when the allowance lapses, or zero if it does not.
	Until time.Time
}

// A Refusal is an entry that must not be connected to. Its text comes from the
// manifest, so escape it for display.
type Refusal struct {
	Identifier string
	// Status is that of verification, which a verified entry may be refused in spite of.
	Status verify.Status
	// Cause is why the entry is not verified, if it is not.
	Cause   verify.Reason
	Rule    string
	Reason  policy.Reason
	Message string
	// Diff lists what changed since a lock's approval.
	Diff []string
}

// Transport returns a RoundTripper that reaches the endpoints of the allowed
// entries, each until its allowance lapses, and fails with [ErrRefused] for any
// other URL. An [http.Client] sends redirects through it too.
//
// The scheme, host, port, path and query must all be the endpoint's, since two
// entries may share a host. Changing the Result does not change the transport.
func (r *Result) Transport() http.RoundTripper {
	if r.transport == nil {
		return &transport{}
	}
	return r.transport
}

func (g *Gate) result(report *judge.Report) *Result {
	r := &Result{Warnings: report.Warnings, transport: &transport{next: g.next(), now: g.judge.Verify.Now, endpoints: map[string]time.Time{}}}
	for _, e := range report.Allowed() {
		entry := Entry{
			Identifier: e.Identifier, Type: e.Type, Version: e.Version, Signer: e.Signer, Signed: e.Input.Entry.Signed(),
			Claimed: e.Claimed().JSON(), Artifact: e.Artifact, Endpoints: endpoints(e), Rule: e.Rule, Until: e.Until,
		}
		r.Allowed = append(r.Allowed, entry)
		for _, endpoint := range entry.Endpoints {
			r.transport.allow(endpoint, entry.Until)
		}
	}
	for _, e := range report.Entries {
		if !e.Denied() || e.Nested != nil {
			continue // the entries of an opened manifest stand in its place
		}
		refusal := Refusal{Identifier: e.Name(), Status: e.Status, Rule: e.Rule, Reason: e.DenialReason, Message: e.Denial, Diff: e.Diff}
		if e.Status != verify.Verified {
			refusal.Cause = e.Reason
		}
		r.Refused = append(r.Refused, refusal)
	}
	return r
}

func endpoints(e *judge.Entry) (urls []string) {
	// Only an unpinned entry is allowed unread, and then its url is what was vouched for.
	if url := e.Claimed().URL(); e.Input.Artifact == nil && card.Usable(url) {
		return []string{url}
	}
	for _, remote := range card.Remotes(e.Claimed(), e.Artifact) {
		if !slices.Contains(urls, remote.URL) {
			urls = append(urls, remote.URL)
		}
	}
	return urls
}
