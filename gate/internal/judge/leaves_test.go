package judge_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

// A loggedWorld has a state in a file, and a log of three tiles that begins with what acme.example serves.
// Each run is a new gate, and so knows only what the state's folder holds.
type loggedWorld struct {
	*world
	log       *testlog.Log
	statePath string
	// down begins the paths of the log that cannot be read, unless it is "".
	down  string
	reads atomic.Int64
}

func newLoggedWorld(t *testing.T) *loggedWorld {
	w := &loggedWorld{world: newWorld(t), log: testlog.New(t), statePath: filepath.Join(t.TempDir(), "state.json")}
	w.policy("rules: [{}]")
	w.config.Log, w.config.Grace = w.log.Policy(), time.Hour
	w.config.Releases = tlog.NewReader(func(ctx context.Context, path string) ([]byte, error) {
		w.reads.Add(1)
		if w.down != "" && strings.HasPrefix(path, w.down) {
			return nil, errors.New("it is down")
		}
		return w.log.Read(ctx, path)
	})
	var err error
	w.config.State, err = gate.OpenState(w.statePath)
	testpub.WantError(t, err, "")
	w.deploy(rootURL, w.release(w.acme, rootURL, w.offering("a")))
	w.pad(600)
	return w
}

// deploy logs a manifest, and serves it with its proof.
func (w *loggedWorld) deploy(url string, manifest value) {
	w.log.Append(w.log.Leaf(manifest, time.Now(), tlog.Evidence{}))
	c := w.log.Checkpoint()
	proof, err := w.log.Reader().Proof(w.Context(), c, c.Size-1)
	testpub.WantError(w, err, "")
	w.server.Put(url, string(manifest))
	w.server.Put(url+claims.ProofSuffix, string(proof))
}

func (w *loggedWorld) pad(n int) {
	w.log.Add(slices.Repeat([][]byte{[]byte(`{"kind":"other"}`)}, n)...)
}

// withdraw logs a release that withdraws acme's entry, and that no site serves.
func (w *loggedWorld) withdraw() {
	manifest := w.release(w.acme, teamURL, testpub.Manifest(), "acme.example:a")
	w.log.Append(w.log.Leaf(manifest, time.Now(), tlog.Evidence{}))
}

// wantRun checks the verdict on acme's entry, and that a run with no state agrees.
// It returns how many of the log's files the run with the state read.
func (w *loggedWorld) wantRun(want string) int64 {
	w.Helper()
	stateless := *w.world
	stateless.config.State = nil
	w.want(stateless.run("acme.example"), want)
	w.reads.Store(0)
	w.want(w.run("acme.example"), want)
	return w.reads.Load()
}

func (w *loggedWorld) leafFile() (path string, lines []byte) {
	w.Helper()
	paths, _ := filepath.Glob(w.statePath + ".evidence/log-*")
	if len(paths) != 1 {
		w.Fatalf("the leaf files are %q", paths)
	}
	lines, err := os.ReadFile(paths[0])
	testpub.WantError(w, err, "")
	return paths[0], lines
}

func (w *loggedWorld) wantStored(want int) {
	w.Helper()
	if _, lines := w.leafFile(); bytes.Count(lines, []byte("\n")) != want {
		w.Errorf("%d leaves are stored, want %d", bytes.Count(lines, []byte("\n")), want)
	}
}

func TestASecondRunFetchesOnlyNewLeaves(t *testing.T) {
	w := newLoggedWorld(t)
	w.wantRun("a verified allow")
	if reads := w.wantRun("a verified allow"); reads != 2 {
		t.Errorf("it read %d files, and not just the checkpoint and the newest manifest", reads)
	}
	w.withdraw()
	w.down = "tile/entries/000"
	w.want(w.run("acme.example"), "a withdrawn deny")
	w.wantStored(602)
}

func TestStoredLeavesServeAnotherPublisher(t *testing.T) {
	w := newLoggedWorld(t)
	const atlasURL = "https://atlas.example/.well-known/ard.json"
	w.deploy(atlasURL, w.release(w.atlas, atlasURL, testpub.Manifest(w.atlas.Sign(aic, leaf("atlas.example:maps")))))
	w.withdraw()
	w.want(w.run("atlas.example"), "maps verified allow")
	w.down = "tile/"
	w.want(w.run("acme.example"), "a withdrawn deny")
}

func TestStoredLeavesNeedTheCheckpointAndTheNewestManifest(t *testing.T) {
	w := newLoggedWorld(t)
	w.wantRun("a verified allow")
	for _, w.down = range []string{"checkpoint", "blob/"} {
		w.wantRun("a history_unavailable deny")
	}
	w.down = ""
	w.log.Files["checkpoint"] = testlog.New(t).Files["checkpoint"]
	w.wantRun("a log_invalid deny")
}

func TestStoredLeavesThatCannotBeProvenAreNotUsed(t *testing.T) {
	w := newLoggedWorld(t)
	w.wantRun("a verified allow")
	path, lines := w.leafFile()
	w.withdraw()
	w.pad(1)
	// The file has another leaf in the withdrawal's place, and the first tile that is asked for is down.
	testpub.WantError(t, os.WriteFile(path, append(lines, `{"kind":"other"}`+"\n"...), 0o600), "")
	var hasFailed atomic.Bool
	w.config.Releases = tlog.NewReader(func(ctx context.Context, path string) ([]byte, error) {
		if strings.HasPrefix(path, "tile/") && !hasFailed.Swap(true) {
			return nil, errors.New("it is down")
		}
		return w.log.Read(ctx, path)
	})
	w.want(w.run("acme.example"), "a history_unavailable deny")
	w.want(w.run("acme.example"), "a withdrawn deny")
}

func TestAnOutageInTheMiddleOfALogStoresNothing(t *testing.T) {
	w := newLoggedWorld(t)
	w.wantRun("a verified allow")
	w.pad(300)
	w.withdraw()
	for _, w.down = range []string{"tile/1/", "tile/entries/003"} {
		w.wantRun("a history_unavailable deny")
		w.wantStored(601)
	}
	w.down = ""
	w.wantRun("a withdrawn deny")
}

func TestAStaleCheckpointIsNoAlarmAndLosesNoLeaves(t *testing.T) {
	w := newLoggedWorld(t)
	stale := w.log.Fork()
	w.deploy(teamURL, w.release(w.acme, teamURL, w.offering("b")))
	w.wantRun("a verified allow")
	w.log = stale
	if reads := w.wantRun("a verified allow"); reads != 2 {
		t.Errorf("it read %d files", reads)
	}
	w.wantStored(602)
}

func TestStoredLeavesHideNothingInAFork(t *testing.T) {
	for name, padding := range map[string]int{"shorter": 0, "as long": 1, "longer": 2} {
		t.Run(name, func(t *testing.T) {
			w := newLoggedWorld(t)
			fork := w.log.Fork()
			w.pad(2)
			w.wantRun("a verified allow")
			w.log = fork
			w.withdraw()
			w.pad(padding)
			w.wantRun("a withdrawn deny")
			w.wantStored(602 + padding)
		})
	}
}

func TestAGateTellsAStaleCheckpointFromAShorterFork(t *testing.T) {
	w := newLoggedWorld(t)
	stale := w.log.Fork()
	w.pad(2)
	g, err := gate.New(w.config)
	testpub.WantError(t, err, "")
	resolve := func() judged {
		result, err := g.Resolve(t.Context(), "acme.example")
		testpub.WantError(t, err, "")
		return judged{result.Report, result}
	}
	w.want(resolve(), "a verified allow")
	w.log = stale
	w.want(resolve(), "a verified allow")
	w.withdraw()
	w.wantRefusal(resolve(), "it forked")
}

func TestADamagedLeafFileIsReadAgainFromTheLog(t *testing.T) {
	w := newLoggedWorld(t)
	w.withdraw()
	w.wantRun("a withdrawn deny")
	path, lines := w.leafFile()
	for _, damaged := range [][]byte{
		nil, lines[:len(lines)-9], lines[bytes.IndexByte(lines, '\n')+1:], bytes.ReplaceAll(lines, []byte("acme"), []byte("acne")),
	} {
		testpub.WantError(t, os.WriteFile(path, damaged, 0o600), "")
		w.wantRun("a withdrawn deny")
		if _, mended := w.leafFile(); !bytes.Equal(mended, lines) {
			t.Errorf("the file of %d bytes was not mended", len(damaged))
		}
	}
}

func TestALeafWithALineBreakHidesNothing(t *testing.T) {
	w := newLoggedWorld(t)
	w.log.Add([]byte("{\n\"kind\":\"other\"}"))
	w.wantRun("a verified allow")
	w.withdraw()
	w.wantRun("a withdrawn deny")
}

func TestLeavesPastTheLimitAreFetchedEachTime(t *testing.T) {
	before := limit.LogLeaves
	t.Cleanup(func() { limit.LogLeaves = before })
	limit.LogLeaves.Max = 6000
	w := newLoggedWorld(t)
	w.withdraw()
	w.wantRun("a withdrawn deny")
	if _, lines := w.leafFile(); len(lines) > 6000 {
		t.Errorf("%d bytes are stored", len(lines))
	}
	w.down = "tile/entries/000"
	w.want(w.run("acme.example"), "a withdrawn deny")
}

func TestForgetDropsTheLeavesOfASitesOwnLog(t *testing.T) {
	w := newLoggedWorld(t)
	w.wantRun("a verified allow")
	_, err := w.config.State.Forget(t.Context(), "acme.example")
	testpub.WantError(t, err, "")
	path, _ := w.leafFile()
	lines, err := w.config.State.Forget(t.Context(), testlog.Origin)
	testpub.WantError(t, err, "")
	if _, err := os.Stat(path); err == nil || !slices.Equal(lines, []string{"the leaves of its log"}) {
		t.Errorf("it forgot %q, and the file gives %v", lines, err)
	}
}
