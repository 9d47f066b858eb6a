package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestMainJobOnARealManifest(t *testing.T) {
	testpub.Shared(t, "manifests")
	testscript.Run(t, scriptParams(t, "testdata/shared"))
}

// No real manifest verifies. Each gets verdicts or an error, and a mistake gets its mend.
func TestVerifyRealManifests(t *testing.T) {
	t.Chdir(testpub.Shared(t, "manifests"))
	particular := map[string]struct {
		status int
		says   string
	}{
		"urn-ai.json":                      {1, "so write urn:air:"},
		"mediatype-private-urn.json":       {1, `rename "mediaType" to "type"`},
		"id-for-identifier.json":           {1, `rename "id" to "identifier"`},
		"empty-entries.json":               {1, "has no entries"},
		"no-entries.json":                  {2, "hint: a manifest is"},
		"signed-singular-inline-data.json": {3, "identity_unavailable"},
	}
	names, _ := filepath.Glob("*.json")
	for _, name := range names {
		want, ok := particular[name]
		if !ok {
			want.status, want.says = 1, "signed nothing"
		}
		if status, out := inProcess(t, "", "verify --offline "+name); status != want.status || !strings.Contains(out, want.says) {
			t.Errorf("%s: status %d:\n%s", name, status, out)
		}
	}
}
