package origin_test

import (
	"testing"

	"github.com/ardsign/ardsign/internal/format/origin"
)

func TestABindingKeepsItsFirstOrigin(t *testing.T) {
	var b origin.Binding
	for _, step := range []struct {
		url, bound string
		isThere    bool
	}{
		{"", "", false},
		{"https://A.example:443/mcp", "https://a.example", true},
		{"https://b.example/mcp", "https://a.example", false},
		{"https://a.example:8443/mcp", "https://a.example", false},
		{"/mcp", "https://a.example", false},
		{"https://a.example/other", "https://a.example", true},
	} {
		if bound, isThere := b.Bind(step.url); bound.String() != step.bound || isThere != step.isThere {
			t.Errorf("%q: bound to %q, and is there: %t", step.url, bound, isThere)
		}
	}
}
