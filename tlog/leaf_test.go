package tlog_test

import (
	"testing"

	"github.com/ardsign/ardsign/tlog"
)

func TestUnknownKind(t *testing.T) {
	for data, kind := range map[string]tlog.Kind{
		`{"host":"acme.example","kind":"revocation","v":1}`: "revocation",
		`{"host":["a"],"kind":"batch","time":7,"v":2}`:      "batch",
		`{"kind":"Release","v":1}`:                          "Release",
	} {
		leaf, err := tlog.ParseLeaf([]byte(data))
		if err != nil || leaf != (tlog.Leaf{Kind: kind}) || kind.Known() {
			t.Errorf("%s: got %+v, %v", data, leaf, err)
		}
		if _, err := leaf.Marshal(); err == nil {
			t.Errorf("%s can be written", data)
		}
	}
	// Some reader might take each of these for a release, so none may be skipped.
	for _, data := range []string{
		`{"kind":"release","kind":"other","v":1}`,
		`{"kind":"other","kind":"release","v":1}`,
		`{"kind":"rele\u0061se","v":1}`,
		`{"kind":"release","v":2}`,
		`{"kind":["release"],"v":1}`,
		`{"kind":"other"}{"kind":"release"}`,
		`{"v":1}`,
	} {
		if leaf, err := tlog.ParseLeaf([]byte(data)); err == nil {
			t.Errorf("%s: got %+v", data, leaf)
		}
	}
}
