package policy

import (
	"fmt"
	"slices"
)

// A Failure is one reason for which an entry is denied.
type Failure struct {
	Rule    string `json:"rule"`
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	// Description is that of the rule in the policy file, which may say whom to ask.
	Description string `json:"description,omitempty"`
}

// String names the rule, if it is one of the file's, and says why it fails.
func (f Failure) String() string {
	if f.Rule == "" || f.Rule == defaultRule || f.Rule == lockRule {
		return f.Message
	}
	return nameRule(f.Rule, f.Description) + ": " + f.Message
}

func nameRule(name, description string) string {
	if description == "" {
		return "rule " + name
	}
	return fmt.Sprintf("rule %s (%s)", name, description)
}

// Failures returns all that is known to deny the entry, starting with d's own Rule and
// Reason. Nothing is fetched for a denied entry, so a rule that needs a request may be missing.
func (d Decision) Failures() []Failure {
	if d.Reason == "" {
		return nil
	}
	return append([]Failure{{d.Rule, d.Reason, d.Message, d.description}}, d.others...)
}

// alsoFailing returns d with other denials beside its own, each once.
func (d Decision) alsoFailing(others ...*Decision) Decision {
	failures := d.Failures()
	for _, other := range others {
		for _, f := range other.Failures() {
			if !slices.Contains(failures, f) {
				failures = append(failures, f)
			}
		}
	}
	d.others = failures[1:]
	return d
}

// deny returns a denial that no rule of the file makes.
func deny(rule string, reason Reason, format string, args ...any) *Decision {
	return &Decision{Rule: rule, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (r *rule) deny(reason Reason, format string, args ...any) *Decision {
	denial := deny(r.name, reason, format, args...)
	denial.description = r.description
	return denial
}
