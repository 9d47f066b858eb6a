package gate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/secret"
	"github.com/ardsign/ardsign/verify"
)

// A toolServer is one endpoint to ask.
type toolServer struct {
	// Owner holds what the lock approved before this run. Nobody may have reviewed endpoint yet.
	secret.Owner
	endpoint card.Endpoint
	// candidates are the versions of the entry that share the endpoint.
	candidates []*lock.Candidate
	client     *http.Client
	// err says why there is no list.
	err error
}

// A toolReader asks the MCP servers that are being approved for their tools.
type toolReader struct {
	PinOptions
	lock   *lock.Lock
	client *http.Client
	result *PinResult
}

// read gives the candidates their Tools, where it can.
func (r *toolReader) read(ctx context.Context, sources []Source, listings []lock.Listing) error {
	servers := r.servers(listings)
	if err := r.authenticate(servers, sources); err != nil {
		return err
	}

	// Each list is held until the lock is written, so they share a budget.
	ctx, run := fetch.Begin(ctx)
	parallel.Each(len(servers), parallel.Network, func(i int) {
		if server := servers[i]; server.err == nil {
			server.err = r.ask(ctx, run, server)
		}
	})
	for _, server := range servers {
		if server.err != nil {
			r.fail(server.err, server.candidates...)
		}
	}
	return nil
}

// servers returns those to ask.
func (r *toolReader) servers(listings []lock.Listing) []*toolServer {
	mayHaveServer := func(l lock.Listing) bool {
		return slices.ContainsFunc(l.Candidates, func(c lock.Candidate) bool { return r.mayWant(&c) })
	}
	if !slices.ContainsFunc(listings, mayHaveServer) {
		return nil // the trial below makes a whole lock
	}
	type key struct {
		identifier string
		endpoint   card.Endpoint
	}
	var servers []*toolServer
	known := map[key]*toolServer{}
	// A trial shows which sources will be refused, and their servers are not contacted.
	_, trial := lock.Propose(r.lock, r.PinOptions.PinOptions, listings...)
	for i, changes := range trial {
		if changes.Err != nil {
			continue
		}
		for k := range listings[i].Candidates {
			c, change := &listings[i].Candidates[k], changes.Entries[k]
			endpoint, found := r.endpointOf(c, change)
			if !found {
				continue
			}
			e := c.Entry.Claimed()
			server := known[key{e.Identifier(), endpoint}]
			if server == nil {
				server = &toolServer{Owner: secret.Owner{Identifier: e.Identifier()}, client: r.client, endpoint: endpoint}
				known[key{e.Identifier(), endpoint}] = server
				servers = append(servers, server)
			}
			var reviewed []string
			if change.Kind == lock.Unchanged {
				reviewed = []string{cardToApprove(c, change.Unpinned).Approvable(endpoint.URL)}
			}
			server.Approved = append(server.Approved, r.lock.ApprovedURLs(c.Entry, reviewed)...)
			server.candidates = append(server.candidates, c)
			c.ToolsEndpoint = endpoint.URL
		}
	}
	return servers
}

// mayWant is as much of [toolReader.wants] as can be told without a trial.
func (r *toolReader) mayWant(c *lock.Candidate) bool {
	isHeld := r.lock.Tools(c.Entry.Claimed()) != nil
	// A policy may read plain JSON as a card. None is at hand, so naming the entry says the same.
	t := mediatype.Parse(c.Entry.Claimed().Type())
	isServer := t == mediatype.MCPCard || t == mediatype.JSON && (c.Named || isHeld)
	return isServer && (r.Tools || !r.Check || isHeld)
}

// wants reports whether a candidate's tools are to be read.
func (r *toolReader) wants(c *lock.Candidate, change lock.EntryChange) bool {
	if !r.mayWant(c) {
		return false
	}
	if r.Tools || r.Check {
		return true
	}
	return change.Status == verify.Unsigned || change.Exact && !signsToolList(c.Entry)
}

func signsToolList(e *verify.Entry) bool {
	return slices.ContainsFunc(e.Attestations(), func(a verify.Attestation) bool {
		return a.Type == claims.ToolListType && a.Role == verify.Publisher
	})
}

// endpointOf returns where to ask for a candidate's tools, if they are wanted and it may be contacted.
func (r *toolReader) endpointOf(c *lock.Candidate, change lock.EntryChange) (card.Endpoint, bool) {
	if !r.wants(c, change) {
		return card.Endpoint{}, false
	}
	read := cardToApprove(c, change.Unpinned)
	why := read.Problem
	var reachable []card.Endpoint
	for _, endpoint := range read.Endpoints {
		if err := fetch.CheckEndpoint(r.client, endpoint.URL); err != nil {
			why = problem.Describe(err)
			continue
		}
		reachable = append(reachable, endpoint)
	}
	endpoint, found := card.Preferred(reachable)
	e := c.Entry.Claimed()
	switch {
	case found:
	case r.Check && r.lock.Tools(e) != nil:
		r.fail(problem.Unavailable.Errorf("%s", why), c)
	default:
		r.warn(e.Identifier() + ": its tools were not read: " + why)
	}
	return endpoint, found
}

// cardToApprove reads a candidate's card as a gate will, once it is approved.
func cardToApprove(c *lock.Candidate, unpinned bool) card.Card {
	vouched := card.Vouched{
		URL:      c.Entry.Verdict().Status == verify.Unsigned || c.Entry.Signed().Covers("url"),
		Unpinned: unpinned || c.Artifact == nil,
		Vars:     c.Vars,
	}
	if c.Artifact != nil {
		vouched.Artifact = c.Artifact.Content
	}
	read, err := card.Of(mediatype.MCPCard, c.Entry.Claimed(), vouched)
	if err != nil {
		return card.Card{Problem: problem.Describe(err)}
	}
	return read
}

// ask gives a server's candidates its list.
func (r *toolReader) ask(ctx context.Context, run *fetch.Run, s *toolServer) error {
	client := s.client
	if r.WrapClient != nil {
		client = r.WrapClient(s.Identifier, s.endpoint.URL, client)
	}
	list, err := toolfetch.List(ctx, client, s.endpoint)
	if err != nil {
		return err
	}
	data := list.JSON()
	if err := run.Hold(int64(len(data))); err != nil {
		return problem.Unavailable.Errorf("the tools of %s: %w", s.endpoint.URL, err)
	}
	if err := lock.CheckTools(data); err != nil {
		return err
	}
	for _, c := range s.candidates {
		c.Tools = data
	}
	return nil
}

// fail records that the tools of some versions of an entry were not read.
func (r *toolReader) fail(err error, candidates ...*lock.Candidate) {
	for _, c := range candidates {
		switch {
		case r.Check:
			r.result.uncompared[c] = err // as the candidate's Err, it would hide what else differs
		case r.Tools:
			c.Err = err
		}
	}
	if r.Check || r.Tools {
		return
	}
	e := candidates[0].Entry.Claimed()
	outcome := "the first list that a relay sees will be held"
	if r.lock.Tools(e) != nil {
		outcome = "the approved list stays"
	}
	r.warn(fmt.Sprintf("%s: its tools were not read, so %s: %s", e.Identifier(), outcome, problem.Describe(err)))
}

func (r *toolReader) warn(warning string) { r.result.Warnings = append(r.result.Warnings, warning) }

// addUncompared makes a check inconclusive for each candidate whose tools could not be compared.
func (r *PinResult) addUncompared(changes *lock.Changes, listing lock.Listing) {
	for k := range listing.Candidates {
		if err := r.uncompared[&listing.Candidates[k]]; err != nil {
			entry := &changes.Entries[k]
			entry.Err = fmt.Errorf("its tools were not compared: %w", err)
			changes.Err = errors.Join(changes.Err, fmt.Errorf("%s: %w", entry.Identifier, entry.Err))
		}
	}
}
