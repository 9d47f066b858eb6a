package claims_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
)

// entriesOf reads entries that are written as IDENTIFIER/TYPE/VERSION.
func entriesOf(t *testing.T, releases string) []*catalog.Entry {
	var list []string
	for release := range strings.FieldsSeq(releases) {
		f := strings.Split(release, "/")
		list = append(list, fmt.Sprintf(`{"identifier":%q,"type":%q,"version":%q,"data":0}`, f[0], f[1], f[2]))
	}
	m, err := catalog.Parse([]byte(`{"entries":[` + strings.Join(list, ",") + `]}`))
	if err != nil {
		t.Fatal(err)
	}
	return m.Entries()
}

func TestCounterparts(t *testing.T) {
	for name, c := range map[string]struct {
		earlier, now string
		want         []int // places in earlier
	}{
		"reordered":            {"a/mcp/1 a/mcp/2", "a/mcp/2 a/mcp/1", []int{1, 0}},
		"another identifier":   {"a/mcp/1", "b/mcp/1", []int{-1}},
		"a version is added":   {"a/mcp/1", "a/mcp/1 a/mcp/2", []int{0, -1}},
		"the last is replaced": {"a/mcp/1 a/mcp/2", "a/mcp/3 a/mcp/4", []int{1, 1}},
		"a new type":           {"a/mcp/1", "a/a2a/1", []int{0}},
		"each type its own":    {"a/mcp/1 a/a2a/1", "a/mcp/2 a/a2a/2", []int{0, 1}},
		"copies, in order":     {"a/mcp/1 a/mcp/1", "a/mcp/1 a/mcp/1 a/mcp/1", []int{0, 1, 1}},
	} {
		earlier, now := entriesOf(t, c.earlier), entriesOf(t, c.now)
		counterparts := claims.Counterparts(earlier, now)
		var got []int
		for _, e := range now {
			got = append(got, slices.Index(earlier, counterparts[e]))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
