//go:build !windows

package paths_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/ardsign/ardsign/internal/base/paths"
)

// inLinkedFolder makes these, and enters project/site by way of the link.
//
//	link -> project/site
//	project/key
//	project/site/leak -> ../key
func inLinkedFolder(t *testing.T) (root string) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	err = errors.Join(err,
		os.MkdirAll(root+"/project/site", 0o755),
		os.WriteFile(root+"/project/key", nil, 0o600),
		os.Symlink("project/site", root+"/link"),
		os.Symlink("../key", root+"/project/site/leak"))
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(root + "/link")
	return root
}

func TestReal(t *testing.T) {
	root := inLinkedFolder(t)
	for path, want := range map[string]string{
		".":                   "/project/site",
		"leak":                "/project/key",
		"../key":              "/project/key",
		"../absent":           "/project/absent",
		"absent/too/":         "/project/site/absent/too",
		root + "/link/absent": "/project/site/absent",
	} {
		if got := paths.Real(path); got != root+want {
			t.Errorf("%s is %s, want %s", path, got, root+want)
		}
	}
}

func TestWithin(t *testing.T) {
	root := inLinkedFolder(t)
	for path, want := range map[string]bool{
		".": true, "absent/too": true, "leak": true, root + "/link/key": true,
		"../key": false, "../site2": false, root: false,
	} {
		if got := paths.Within(path, root+"/project/site"); got != want {
			t.Errorf("%s: got %v", path, got)
		}
	}
}
