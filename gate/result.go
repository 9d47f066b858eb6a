package gate

import (
	"net/http"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate/internal/judge"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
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
	// Incomplete says that an entry may be missing from both lists although its
	// source still offers it: some manifest could not be read, or was older
	// than one seen before.
	Incomplete bool
	// Report has every verdict and decision, for a record.
	Report *Report

	transport *transport
	// root holds the members, other than entries, of [Result.WriteManifest].
	root jsondoc.Value
}

// An Entry is a resource that may be connected to.
type Entry struct {
	Identifier, Type, Version string
	// UpdatedAt orders versions that are not numbered. It is zero for any other, and if a signature leaves it out.
	UpdatedAt time.Time
	// Source is the Name of the source that led to it.
	Source string
	// Signer is the publisher's identity, or "" for an entry approved by a lock.
	Signer string
	// Signed holds the members that are authenticated. For an entry approved by
	// a lock it is empty, and Claimed holds what was approved.
	Signed verify.Signed
	// Claimed is the JSON of the whole entry, signed or not.
	Claimed string
	// JSON is the entry to pass on: it has nothing that was not verified or
	// approved, and its signatures still hold.
	JSON string
	// Attestations are those that were verified: the publisher's own, and those
	// of the issuers that the policy names.
	Attestations []verify.Attestation

	// Digest is the signed or approved one, or "" for an unpinned entry.
	Digest catalog.Digest
	// Artifact matches the signed or approved digest. It is nil for an unpinned
	// entry, whose bytes nobody vouches for.
	Artifact []byte
	// ReadAs is the media type that the artifact was read as, in lower case and
	// under its main name.
	ReadAs string

	// Endpoints are the URLs of Interfaces, or the url of an unpinned entry.
	Endpoints []string
	// Interfaces are those of an MCP Server Card or A2A Agent Card. One on
	// localhost or a private address is left out, unless the client allows it.
	Interfaces []Endpoint
	// NoEndpoint says why a card gave no interface.
	NoEndpoint string
	// Omitted says, for each address of the card that is no interface, which it is and why.
	Omitted []string
	// Vars holds the values of [Options.Vars] that are for this entry.
	Vars map[string]string
	// Command starts the package of an MCP card that names no endpoint, at exactly the card's version. It runs
	// the publisher's code on this machine. If a card has neither that nor an interface, NoEndpoint says why.
	Command []string
	// Environment names the variables that the Command requires, and that the user must set.
	Environment []string
	// Approved holds the URLs that the lock approved for the entry: its Endpoints, if
	// the lock holds its very bytes, and the one that gave its tools. An endpoint
	// whose origin comes from Vars is "" there, since the bytes do not show it.
	Approved []string
	// Headers names those that the card requires, and that the user must add.
	Headers []string

	// ToolLists must each approve a tool or prompt of an MCP server. They are
	// the lock's and those that the publisher signed; with none, tools are not pinned.
	ToolLists [][]byte
	// ToolsInLock says that the first of them is the lock's.
	ToolsInLock bool
	// ToolsUnavailable says that a signed list could not be fetched. An empty one takes its place.
	ToolsUnavailable bool
	// Tools are the policy's rules on their names.
	Tools policy.ToolRules

	// Rule is the first rule of the policy that matched.
	Rule string
	// Exception names the exception of the policy that it needs, if any.
	Exception string
	// Until is when the allowance lapses, or zero if it does not.
	Until time.Time

	allowed judge.Allowed
}

// IsNewer reports whether e is a later release than other.
func (e Entry) IsNewer(other Entry) bool {
	return card.Version{Name: e.Version, UpdatedAt: e.UpdatedAt}.
		After(card.Version{Name: other.Version, UpdatedAt: other.UpdatedAt})
}

// GrantTo returns what a policy's `access` lets a caller do with e. A gate's own decisions
// take no account of `access`: it is for a program that serves several callers.
func (e Entry) GrantTo(caller policy.Caller, rules *policy.Policy) policy.Grant {
	if e.allowed.IsZero() {
		return policy.Grant{}
	}
	return rules.Grant(caller, e.allowed.Verified())
}

// An Endpoint is a place to connect to.
type Endpoint struct {
	// Protocol is "mcp" or "a2a".
	Protocol string `json:"protocol"`
	// Transport is "streamable-http", "sse", "jsonrpc", "http+json" or "grpc".
	Transport string `json:"transport"`
	URL       string `json:"url"`
}

// A Refusal is an entry that must not be connected to. Its text comes from the
// manifest, so escape it for display.
type Refusal struct {
	Identifier, Type, Version string
	// UpdatedAt is as in [Entry], but may be only claimed.
	UpdatedAt time.Time
	// Source is the Name of the source that led to it.
	Source string
	// Status is that of verification, which a verified entry may be refused in spite of.
	Status verify.Status
	// Cause is why the entry is not verified, if it is not.
	Cause   verify.Reason
	Rule    string
	Reason  policy.Reason
	Message string
	// Diff lists what changed since a lock's approval.
	Diff []string
	// Outage says that it is refused only because something could not be had.
	Outage bool
	// Failures holds every rule that is known to deny it, starting with Rule.
	Failures []policy.Failure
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

// Newest returns the allowed entries with only the newest version of each
// identifier and type. That is what a client should be given.
func (r *Result) Newest() []Entry {
	type resource struct{ identifier, typ string }
	var newest []Entry
	place := map[resource]int{}
	for _, e := range r.Allowed {
		key := resource{e.Identifier, e.ReadAs}
		i, seen := place[key]
		if !seen {
			place[key] = len(newest)
			newest = append(newest, e)
		} else if e.IsNewer(newest[i]) {
			newest[i] = e
		}
	}
	return newest
}

func (g *Gate) result(report *judge.Report) *Result {
	r := &Result{
		Allowed:    newEntries(report.Allowed()),
		Warnings:   report.Warnings,
		Incomplete: slices.ContainsFunc(report.Sources, report.IsIncomplete),
		Report:     newReport(g.judge, report),
		transport:  newTransport(g.judge.Verify),
		root:       report.PassedOnRoot(),
	}
	for _, e := range r.Allowed {
		for _, endpoint := range e.Endpoints {
			r.transport.allow(endpoint, e.Until)
		}
	}
	for _, ruling := range report.Rulings {
		// The entries of an opened manifest stand in its place.
		if !ruling.Decision().Allow && ruling.Nested == nil {
			r.Refused = append(r.Refused, Refusal(ruling.Refusal()))
		}
	}
	return r
}

func newEntries(allowed []judge.Allowed) []Entry {
	if len(allowed) == 0 {
		return nil
	}
	entries := make([]Entry, len(allowed))
	parallel.Each(len(allowed), parallel.CPU(), func(i int) { entries[i] = newEntry(allowed[i]) })
	return entries
}

func newEntry(a judge.Allowed) Entry {
	verified, decision := a.Verified(), a.Decision()
	claimed := verified.Claimed()
	entry := Entry{
		Identifier:   claimed.Identifier(),
		Type:         claimed.Type(),
		Version:      claimed.Version(),
		UpdatedAt:    card.VersionOf(verified).UpdatedAt,
		Source:       a.Source(),
		Signer:       verified.Signer(),
		Signed:       verified.Signed(),
		Claimed:      claimed.JSON(),
		JSON:         string(a.PassedOn()),
		Attestations: a.Attestations(),
		Digest:       a.Digest(),
		Artifact:     a.Artifact(),
		ReadAs:       string(a.ReadAs()),
		Endpoints:    a.Endpoints(),
		Interfaces:   endpointsOf(a.Card()),
		NoEndpoint:   a.Card().Problem,
		Vars:         a.Vars(),
		Command:      a.Card().Command,
		Environment:  a.Card().Environment,
		Approved:     a.Approved(),
		Headers:      a.Card().Headers,
		Tools:        decision.Tools,
		Rule:         decision.Rule,
		Exception:    decision.Exception,
		Until:        decision.Until,
		allowed:      a,
	}
	for _, omitted := range a.Card().Omitted {
		if !omitted.Link {
			entry.Omitted = append(entry.Omitted, omitted.Reason)
		}
	}
	entry.ToolLists, entry.ToolsUnavailable = a.ToolLists()
	entry.ToolsInLock = a.LockedTools() != nil
	return entry
}

func endpointsOf(c card.Card) []Endpoint {
	var endpoints []Endpoint
	for _, e := range c.Endpoints {
		endpoints = append(endpoints, Endpoint{Protocol: string(e.Protocol), Transport: string(e.Transport), URL: e.URL})
	}
	return endpoints
}
