package judge

import (
	"context"
	"fmt"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/verify"
)

// A Source is where to find a manifest.
type Source struct {
	// Name is a domain or an https URL. With Manifest, it is only what to call that.
	Name     string
	Manifest *catalog.Manifest
	// Proof, if set, reads the log proof in place of the one that is served
	// beside the manifest. An error that wraps fs.ErrNotExist says that there is none.
	Proof func(context.Context) ([]byte, error)
}

// An Outcome is what became of one source.
type Outcome struct {
	Source
	// Domain is set if the source was resolved as one.
	Domain string
	// Err says why it has no readable manifest. Its one root then has no entries.
	Err error
	// Roots holds one document, unless all routes of a domain were read.
	Roots []*Document

	// search, if set, narrows the walk to what a registry named.
	search   *wanted
	warnings []string
	// missedRoute says that one of the domain's routes could not be read.
	missedRoute bool
}

// A found is a root manifest, and where it came from.
type found struct {
	manifest *catalog.Manifest
	location
}

// A location says where a manifest was read.
type location struct {
	name  string
	route discover.Route
	// urls are where it was served: after redirects, and then as asked for.
	urls []string
	// isFirst marks the manifest that resolving a domain ends at.
	isFirst bool
	// afterOutage says that it might have ended at another, had that one's server answered.
	afterOutage bool
	proof       func(context.Context) ([]byte, error)
}

func (j *Judge) find(ctx context.Context, o *Outcome) ([]found, error) {
	if o.Manifest != nil {
		return []found{{o.Manifest, location{name: o.Name, proof: o.Proof}}}, nil
	}
	served, err := j.discover(ctx, o)
	if err != nil {
		return nil, err
	}
	all := make([]found, len(served))
	for i, f := range served {
		at := j.servedAt(f.URL, f.FinalURL)
		at.route, at.isFirst = f.Route, i == 0 && o.Domain != ""
		at.afterOutage = at.isFirst && f.AfterOutage
		if i == 0 && o.Proof != nil {
			at.proof = o.Proof
		}
		all[i] = found{f.Manifest, at}
	}
	return all, nil
}

func (j *Judge) discover(ctx context.Context, o *Outcome) ([]*discover.Found, error) {
	client := j.Verify.HTTPClient
	if strings.Contains(o.Name, "://") {
		one, err := discover.URL(ctx, client, o.Name)
		return []*discover.Found{one}, err
	}
	o.Domain = origin.Host(o.Name)
	all, warnings, err := discover.All(ctx, client, o.Domain, j.Discover)
	if err == nil && all[0].AfterOutage && len(warnings) == 0 {
		warnings = []string{fmt.Sprintf(
			"entries of %s may be missing: %s is read because an earlier route is down", o.Domain, all[0].URL)}
	}
	o.warnings, o.missedRoute = warnings, len(warnings) > 0
	return all, err
}

func (o *Outcome) fail(err error) {
	verdict := verify.Verdict{Status: verify.Inconclusive, Reason: ManifestUnavailable, Message: problem.Describe(err)}
	o.Err = err
	o.Roots = []*Document{{Outcome: o, Name: o.Name, Snapshot: verify.Signature{Verdict: verdict}}}
}

// Incomplete reports whether the source may offer an entry that the report
// lacks: some manifest could not be read, or is older than one seen before.
func (o *Outcome) Incomplete() bool {
	if o.Err != nil || o.missedRoute {
		return true
	}
	for _, root := range o.Roots {
		if root.isIncomplete() {
			return true
		}
	}
	return false
}
