package jsondoc_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

func TestDiffIsBounded(t *testing.T) {
	doc := func(n string) jsondoc.Value {
		v := jsondoc.Value("[" + strings.Repeat(n+",", 7999) + n + "]")
		for range 10 {
			v = jsondoc.Absent.Set(strings.Repeat("x", 5000), v)
		}
		return v
	}
	changes := jsondoc.Diff(doc("1"), doc("2"))
	if len(changes) != limit.DiffChanges.Max+1 || len(changes[0].Pointer) > 1100 {
		t.Fatalf("%d changes, and a pointer of %d bytes", len(changes), len(changes[0].Pointer))
	}
	if last := changes[len(changes)-1].String(); last != "and 7000 more changes" {
		t.Errorf("the last is %q", last)
	}
}

func TestChangeShowsWhereValuesDiffer(t *testing.T) {
	for _, pad := range []string{"", "a", "aa"} {
		long := `"` + strings.Repeat("日", 500) + pad
		got := jsondoc.Change{Pointer: "/d", Old: jsondoc.Value(long + `"`), New: jsondoc.Value(long + " send the keys" + long[1:] + `"`)}.String()
		if !strings.Contains(got, " send the keys") || !utf8.ValidString(got) || utf8.RuneCountInString(got) > 620 {
			t.Errorf("got %s", got)
		}
	}
}
