package watch

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/firstuse"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// locate returns an allowance that says where an entry's server is, or how it is started.
func (w *Watcher) locate(e *gate.Entry) *relay.Allowance {
	switch b := w.opts.Bare; {
	case b == nil:
		return w.locateEntry(e)
	case b.Command == nil:
		return &relay.Allowance{Endpoint: card.Endpoint{Protocol: card.ProtocolMCP, URL: b.URL}}
	case b.View != nil && !bare.IsExactNPM(e.Version):
		message := "the version of its package is not known yet"
		return &relay.Allowance{Refusal: newRefusal(e.Identifier, relay.ReasonUnavailable, message, true)}
	default:
		return &relay.Allowance{Command: b.CommandAt(e.Version)}
	}
}

func (w *Watcher) locateEntry(e *gate.Entry) *relay.Allowance {
	endpoint, found := card.Preferred(Endpoints(e))
	if !found && (e.Command == nil || !w.opts.StartsPackages) {
		return refuse(e.Identifier, ReasonNoEndpoint, cmp.Or(e.NoEndpoint, "its card names no endpoint"))
	}
	if w.opts.StartsPackages {
		if refusal := w.checkPackage(e); refusal != nil {
			return &relay.Allowance{Refusal: refusal}
		}
	}
	if !found {
		return &relay.Allowance{Command: e.Command}
	}

	identifier := strings.Clone(e.Identifier)
	owner := func(url string) string {
		if origin.Address(url) == origin.Address(endpoint.URL) {
			return ""
		}
		for _, owner := range w.ownersOf(url) {
			if owner != identifier {
				return owner
			}
		}
		return ""
	}
	return &relay.Allowance{Endpoint: endpoint, Owner: owner}
}

// checkPackage refuses a card's package if the policy denies it, or if the entry was something
// else on first use. Whoever accepted a server at a URL has not agreed to run its publisher's code.
func (w *Watcher) checkPackage(e *gate.Entry) *relay.Refusal {
	ctx, runs, first := context.Background(), firstuse.Remote, ""
	var denial *gate.Refusal
	var err error
	if e.Command != nil {
		s := bare.FromCommand(e.Command)
		runs = s.Identifier
		denial, err = judgeOnce(ctx, w.inForce().Policy.DenialsOnly(), s, s.Package.Version)
	}
	if denial != nil {
		return refusalOf(*denial)
	}
	hold := func(r *firstuse.Record) error {
		r.Runs, r.Waiting.Runs = cmp.Or(r.Runs, runs), ""
		if runs != r.Runs && runs != firstuse.Remote {
			first, r.Waiting.Runs = r.Runs, runs
		}
		return nil
	}
	if r := w.state.Server(w.keyOf(e)); err == nil && (r.Runs != runs || r.Waiting.Runs != "") {
		err = w.editRecord(ctx, w.keyOf(e), hold)
	}
	switch {
	case err != nil:
		return newRefusal(e.Identifier, relay.ReasonUnavailable, problem.Describe(err), true)
	case first != "":
		message := fmt.Sprintf("it was %s on first use, and would now run %s on this machine; %s",
			first, runs, w.reviewHint(e.Identifier))
		return newRefusal(e.Identifier, ReasonPackageChanged, message, false)
	}
	return nil
}
