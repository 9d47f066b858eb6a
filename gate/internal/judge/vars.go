package judge

import (
	"maps"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// Vars holds the user's values for the variables of cards, by identifier and then by name.
// Those under "" are for the one entry or publisher that the user has named.
type Vars map[string]map[string]string

// A varScope says whom the values without an identifier are for. The zero value is nobody.
type varScope struct{ identifier, publisher string }

// scopeOf returns the entry with an identifier, or else the one publisher that the sources name.
// What a site lists cannot tell: any card could ask for a variable that is meant for another.
func (v Vars) scopeOf(identifier string, sources []Source) (varScope, error) {
	if len(v[""]) == 0 || identifier != "" {
		return varScope{identifier: identifier}, nil
	}
	publishers := map[string]bool{}
	for _, src := range sources {
		if src.Manifest == nil {
			publishers[origin.SiteOf(src.Name)] = true
			continue
		}
		for _, e := range src.Manifest.Entries() {
			publishers[identity.Owner(e.Identifier())] = true
		}
	}
	for publisher := range publishers {
		if len(publishers) == 1 {
			return varScope{publisher: publisher}, nil
		}
	}
	return varScope{}, problem.BadInput.
		Errorf("a %s with no identifier could be meant for several publishers", option.Vars).
		WithHint("give it as ID=NAME=VALUE")
}

// withScope returns a Judge for one run, which knows whom the values without an identifier are for.
func (j *Judge) withScope(sources []Source) (*Judge, error) {
	scoped := *j
	var err error
	scoped.varScope, err = j.Vars.scopeOf(j.Named, sources)
	return &scoped, err
}

// Vars returns the values for the entry's card. They are those with which it was
// gathered, so that no later policy judges another URL than the one that was read.
func (e *Entry) Vars() map[string]string {
	j := e.Document.Evidence.judge
	if len(j.Vars) == 0 || e.Identifier == "" {
		return nil
	}
	values := map[string]string{}
	if s := j.varScope; s.identifier == e.Identifier || s.publisher != "" && s.publisher == identity.Owner(e.Identifier) {
		maps.Copy(values, j.Vars[""])
	}
	maps.Copy(values, j.Vars[e.Identifier])
	return values
}
