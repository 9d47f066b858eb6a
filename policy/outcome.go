package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/ardsign/ardsign/internal/base/lapse"
	"github.com/ardsign/ardsign/verify"
)

// An outcome gathers the results of checks. Every check runs on what is known
// so far, so a denial that needs no request always comes before any request.
type outcome struct {
	denials []*Decision
	requests
	// until is when the first thing that met a check lapses, or zero. notices announce those that soon will.
	until   time.Time
	notices []string
	reviews []verify.Attestation
}

// add takes the result of a check: nil if it passed, a request, or a denial.
func (o *outcome) add(d *Decision) {
	switch {
	case d == nil:
	case d.Reason == "":
		o.checkFirst = append(o.checkFirst, d.CheckAttestations...)
		o.artifact = o.artifact || d.CheckArtifact
		o.provenance = o.provenance || d.CheckProvenance
	default:
		o.denials = append(o.denials, d)
	}
}

func (o *outcome) merge(other outcome) {
	o.denials = append(o.denials, other.denials...)
	o.requests.merge(other.requests)
	o.lapsesAt(other.until)
	o.notices = append(o.notices, other.notices...)
	o.reviews = append(o.reviews, other.reviews...)
}

// denial joins the denials. The first answer leads, since a relay rides out an outage but no answer.
func (o *outcome) denial() Decision {
	leading := max(0, slices.IndexFunc(o.denials, isAnswer))
	return o.denials[leading].alsoFailing(o.denials...)
}

func isAnswer(d *Decision) bool { return !d.Outage }

func (o *outcome) lapsesAt(t time.Time) { o.until = lapse.Earliest(o.until, t) }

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
	tools      []toolList
	exceptions []*exception // those that the entry needs
}

// warn takes the outcome of a rule in `mode: warn`.
func (a *advice) warn(result outcome) {
	if len(result.denials) == 0 {
		a.requests.merge(result.requests)
		return
	}
	for _, f := range result.denial().Failures() {
		warning := fmt.Sprintf("the rule %s would deny it with %s: %s", f.Rule, f.Reason, f.Message)
		if f.Description != "" {
			warning += " (" + f.Description + ")"
		}
		a.warnings = append(a.warnings, warning)
	}
}

func (a *advice) warnOf(denial *Decision) { a.warn(outcome{denials: []*Decision{denial}}) }

func (a *advice) relyOn(e *exception) {
	if !slices.Contains(a.exceptions, e) {
		a.exceptions = append(a.exceptions, e)
	}
}
