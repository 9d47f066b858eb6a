package publish

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

func TestAFullTileReplacesItsPartialVersions(t *testing.T) {
	dir := t.TempDir()
	project, err := Open(dir, "acme.example", filepath.Join(dir, "site"))
	testpub.WantError(t, err, "")
	testpub.WantError(t, project.makeState(), "")
	written := testlog.New(t)
	log, err := project.logAt(1, written.VKey)
	testpub.WantError(t, err, "")
	r := &releaser{workspace: &workspace{Project: project}}

	var checkpoints []tlog.Checkpoint
	for _, leaves := range []int{1, 1, 256} {
		written.Add(slices.Repeat([][]byte{[]byte("leaf")}, leaves)...)
		checkpoints = append(checkpoints, written.Checkpoint())
		written.Save(log.cacheDir)
		_, err := r.exportLog(log)
		testpub.WantError(t, err, "")
	}

	for _, path := range []string{"tile/0/000.p", "tile/entries/000.p"} {
		if exists(project.inSite(logFolder + "/" + path)) {
			t.Errorf("%s is left in the site", path)
		}
	}
	for _, checkpoint := range checkpoints {
		_, err := tlog.Open(project.inSite(logFolder), nil).Leaf(t.Context(), checkpoint, 0)
		testpub.WantError(t, err, "")
	}
}
