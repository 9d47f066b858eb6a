package policy

import (
	"fmt"
	"slices"
)

// An exception waives what some rules require of the entries that it matches.
type exception struct {
	name   string
	match  []condition
	waives []string // names of rules
	reason string
	term
}

func (e *exception) describeEnd(verb string) string {
	return fmt.Sprintf("the exception %s %s %s", e.name, verb, e.end)
}

// exceptionTo returns the exception to r that matches the entry and ends last,
// or nil. It may have ended already.
func (ev *evaluation) exceptionTo(r *rule) *exception {
	var last *exception
	for _, e := range ev.policy.exceptions {
		if !slices.Contains(e.waives, r.name) {
			continue
		}
		if !ev.viewFor(r).admits(e.match) {
			continue
		}
		if last == nil || e.until.After(last.until) {
			last = e
		}
	}
	return last
}
