package lint

import (
	"fmt"
	"strings"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A Severity says whether a finding fails the run.
type Severity string

const (
	// Error breaks a MUST of ARD, or keeps an entry from being found, fetched or verified.
	Error Severity = "error"
	// Warning breaks a SHOULD or a rule of AI Catalog alone, or costs some trust.
	Warning Severity = "warning"
)

// A Finding is one thing to fix. Its text may quote the manifest, so escape it
// for display.
type Finding struct {
	Severity Severity `json:"severity"`
	// Code names the kind of finding, as docs/lint.md lists them. Later releases may add codes.
	Code string `json:"code"`
	// Location is a JSON pointer, a URL, or URL#pointer in a nested manifest.
	Location string `json:"location"`
	// Message says what is wrong, and Fix what to do about it.
	Message string `json:"message"`
	Fix     string `json:"mend"`
}

// A Report lists findings: those on how the manifest is served, those on its
// root, then each entry's.
type Report struct {
	// Source is the manifest's name or URL.
	Source string `json:"source"`
	// Route is how the manifest was found, or "" for a file.
	Route    string    `json:"route,omitempty"`
	Errors   int       `json:"errors"`
	Warnings int       `json:"warnings"`
	Findings []Finding `json:"findings"`
}

// A list gathers the findings of one place.
type list []Finding

func (l *list) add(r rule, location, format string, args ...any) {
	const longest = 600 // a manifest's own text could be megabytes
	*l = append(*l, Finding{
		Severity: r.severity,
		Code:     r.code,
		Location: text.Shorten(location, longest),
		Message:  text.Shorten(fmt.Sprintf(format, args...), longest),
		Fix:      text.Shorten(r.fix(), longest),
	})
}

func (l list) report(source, route string) *Report {
	r := &Report{Source: origin.WithoutQuery(source), Route: route, Findings: l}
	// The query of the source may hold a token.
	query := source[len(r.Source):]
	for i, f := range l {
		l[i].Location, l[i].Message = strings.ReplaceAll(f.Location, query, ""), strings.ReplaceAll(f.Message, query, "")
		if f.Severity == Error {
			r.Errors++
		} else {
			r.Warnings++
		}
	}
	return r
}
