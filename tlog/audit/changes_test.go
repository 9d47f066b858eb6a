package audit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

func TestNestedChanges(t *testing.T) {
	w := newWorld(t)
	bundle := func() jsondoc.Value { return w.nested(bundleURL, w.signed(w.card("1", cardA))) }
	w.release(ardURL, bundle())
	w.release(ardURL, bundle())
	w.release(ardURL, w.withheld(bundle()))
	h := w.history()
	if !slices.Contains(describe(h[0].Changes), "added "+weather) || h[1].Changes != nil || h[1].NotCompared != nil {
		t.Errorf("got %+v\nand %+v", h[0], h[1])
	}
	if got := describe(h[2].Changes); len(h[2].NotCompared) != 1 || slices.Contains(got, "removed "+weather) {
		t.Errorf("not compared: %v, changes: %v", h[2].NotCompared, got)
	}
	if got := fmt.Sprint(h[2].NotCompared, h[2].Alerts); !strings.Contains(got, "the log does not hold it") {
		t.Errorf("got %s", got)
	}
}

func TestNestingLimits(t *testing.T) {
	w := newWorld(t)
	deep := w.card("1", cardA)
	for i := range limit.NestingDepth.Max + 1 {
		deep = w.nested(fmt.Sprint(bundleURL, i), deep)
	}
	w.release(ardURL, deep)
	var many []jsondoc.Value
	for i := range limit.Nested.Max + 1 {
		many = append(many, w.nested(bundleURL).SetText("identifier", fmt.Sprint(weather, i)))
	}
	w.release(ardURL, many...)
	for _, r := range w.history() {
		if len(r.NotCompared) != 1 {
			t.Errorf("release %d: not compared: %v", r.Index, r.NotCompared)
		}
	}
}

func TestChangesAreBounded(t *testing.T) {
	const entries, elements = 12, 1500
	w := newWorld(t)
	for _, n := range []string{"1", "2"} {
		card := w.card(n, jsondoc.Value("["+strings.Repeat(n+",", elements-1)+n+"]"))
		var list []jsondoc.Value
		for i := range entries {
			list = append(list, card.SetText("identifier", fmt.Sprint(weather, i)))
		}
		w.release(ardURL, list...)
	}
	listed, omitted := 0, 0
	for _, c := range w.history()[1].Changes {
		listed, omitted = listed+len(c.Members)+len(c.Artifact), omitted+c.Omitted
	}
	if listed != limit.ReleaseChanges.Max || listed+omitted != entries*(elements+2) {
		t.Errorf("%d listed, %d omitted", listed, omitted)
	}
}
