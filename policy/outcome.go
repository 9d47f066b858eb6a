package policy

import (
	"fmt"
	"slices"
	"time"
)

// An outcome gathers the results of checks. Every check runs on what is known
// so far, so a denial that needs no request always comes before any request.
type outcome struct {
	denial *Decision
	requests
	// until is when the first thing that met a check lapses, or zero.
	until time.Time
}

// add takes the result of a check: nil if it passed, a request, or a denial.
func (o *outcome) add(d *Decision) {
	switch {
	case d == nil:
	case d.Reason == "":
		o.checkFirst = append(o.checkFirst, d.CheckAttestations...)
		o.artifact = o.artifact || d.CheckArtifact
		o.provenance = o.provenance || d.CheckProvenance
	case o.denial == nil, o.denial.Outage && !d.Outage:
		// An answer takes the place of an outage: a relay rides out the one, but not the other.
		o.denial = d
	}
}

func (o *outcome) merge(other outcome) {
	o.add(other.denial)
	o.requests.merge(other.requests)
	o.lapsesAt(other.until)
}

// refused reports whether no further check could change the outcome.
func (o *outcome) refused() bool { return o.denial != nil && !o.denial.Outage }

func (o *outcome) lapsesAt(t time.Time) { o.until = earliest(o.until, t) }

// requests holds the checks that wait for the network, in the order of asking.
type requests struct {
	checkFirst []int // attestations that could meet a requirement
	checkLater []int // attestations that could speak against the entry
	artifact   bool
	provenance bool
}

func (r *requests) merge(other requests) {
	r.checkFirst = append(r.checkFirst, other.checkFirst...)
	r.checkLater = append(r.checkLater, other.checkLater...)
	r.artifact = r.artifact || other.artifact
	r.provenance = r.provenance || other.provenance
}

func (r *requests) any() bool {
	return len(r.checkFirst) > 0 || len(r.checkLater) > 0 || r.artifact || r.provenance
}

// next asks for the first kind of check alone, since its result may spare the rest.
func (r *requests) next() Decision {
	for _, attestations := range [][]int{r.checkFirst, r.checkLater} {
		if len(attestations) > 0 {
			slices.Sort(attestations)
			return Decision{CheckAttestations: slices.Compact(attestations)}
		}
	}
	if r.artifact {
		return Decision{CheckArtifact: true}
	}
	return Decision{CheckProvenance: true}
}

// advice gathers the results of the rules that cannot deny an entry.
type advice struct {
	requests   requests
	warnings   []string
	exceptions []*exception // those that the entry needs
}

// warn takes the outcome of a rule in `mode: warn`.
func (a *advice) warn(result outcome) {
	d := result.denial
	if d == nil {
		a.requests.merge(result.requests)
		return
	}
	a.warnings = append(a.warnings, fmt.Sprintf("the rule %s would deny it with %s: %s", d.Rule, d.Reason, d.Message))
}

func (a *advice) relyOn(e *exception) {
	if !slices.Contains(a.exceptions, e) {
		a.exceptions = append(a.exceptions, e)
	}
}

// earliest returns the earlier of two ends. The zero time is no end.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
