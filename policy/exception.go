package policy

import (
	"fmt"
	"slices"
	"time"
)

// exceptionNotice is how long before its end an exception warns.
const exceptionNotice = 14 * 24 * time.Hour

// An exception waives what some rules require of the entries that it matches.
type exception struct {
	name   string
	match  []condition
	waives []string // names of rules
	reason string
	// until is the first instant at which it no longer holds.
	until time.Time
	// end is that for people: "on 2027-03-31", or "at" an instant.
	end string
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
		// An exception lets entries in, so it takes no other spelling, and
		// nothing that whoever serves the manifest could have edited.
		fit, uncovered := ev.viewFor(r).match(e.match)
		if fit != fitsAsWritten || uncovered != "" {
			continue
		}
		if last == nil || e.until.After(last.until) {
			last = e
		}
	}
	return last
}
