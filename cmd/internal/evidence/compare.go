package evidence

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// A Comparison says how a report that was made again differs from the recorded one.
type Comparison struct {
	// Changes is empty if they are the same.
	Changes []jsondoc.Change
	// IsWordingOnly says that no verdict, decision, reason or digest differs.
	IsWordingOnly bool
}

// wording holds the members of a report that are for people, and that a later release may put otherwise.
var wording = []string{"tool", "message", "denial", "warnings", "noEndpoint", "diff"}

// Compare compares a report with the recorded one.
func (f *File) Compare(report []byte) (Comparison, error) {
	recorded, err := f.ReadFile(limit.EvidenceReport, reportName)
	if err != nil || bytes.Equal(recorded, report) {
		return Comparison{}, err
	}
	before, err := jsondoc.ParseUTF8(recorded)
	if err != nil {
		return Comparison{}, fmt.Errorf("%s: %w", reportName, err)
	}
	now, err := jsondoc.ParseUTF8(report)
	if err != nil {
		return Comparison{}, err
	}
	return Comparison{jsondoc.Diff(before.Root, now.Root), hasSameFacts(before.Root, now.Root)}, nil
}

func hasSameFacts(a, b jsondoc.Value) bool {
	switch {
	case a == b:
		return true
	case a.IsArray() && b.IsArray():
		return slices.EqualFunc(slices.Collect(a.Elements()), slices.Collect(b.Elements()), hasSameFacts)
	case a.IsObject() && b.IsObject():
		return maps.EqualFunc(factsOf(a), factsOf(b), hasSameFacts)
	}
	return jsondoc.Equal(a, b)
}

func factsOf(object jsondoc.Value) map[string]jsondoc.Value {
	facts := maps.Collect(object.Members())
	for _, name := range wording {
		delete(facts, name)
	}
	return facts
}
