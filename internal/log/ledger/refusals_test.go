//go:build !windows

package ledger

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/transparency-dev/formats/log"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

func TestAClosedLogTakesAndFetchesNothing(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	must(t, l.Close())
	before := len(testledger.Files(t, w.dir))

	_, appendErr := w.try(l, w.release(0))
	_, _, observeErr := l.Observe(t.Context(), testledger.Host, "", w.release(0), nil)
	if !errors.Is(appendErr, ErrClosed) || !errors.Is(observeErr, ErrClosed) {
		t.Errorf("got %v and %v", appendErr, observeErr)
	}
	if after := len(testledger.Files(t, w.dir)); after != before || len(w.server.Requests()) > 0 {
		t.Errorf("%d files became %d, after the requests %q", before, after, w.server.Requests())
	}
}

func TestARetiredGuardSignsNothing(t *testing.T) {
	w := newWorld(t)
	c, _ := testledger.Check(t, w.dir, testledger.Policy(t, w.opts.Key, ""))
	g, err := newGuard(w.folder(), w.opts.Key)
	must(t, err)
	g.retired = true
	if _, err := g.Sign(log.Checkpoint{Origin: c.Origin, Size: c.Size, Hash: c.Root}.Marshal()); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestAnObservationNeedsADomain(t *testing.T) {
	w := newWorld(t)
	_, _, err := w.open().Observe(t.Context(), "ACME.example", "", w.release(0), nil)
	wantError(t, err, problem.BadInput, "is not a lower-case domain")
}

// A checkpoint that cannot be read may be there, and a new log in its place would be a fork.
func TestAnUnreadableCheckpointIsNotAnAbsentOne(t *testing.T) {
	w := newWorld(t)
	must(t, os.Remove(w.path("checkpoint")))
	must(t, os.Symlink("checkpoint", w.path("checkpoint")))

	g, err := newGuard(w.folder(), w.opts.Key)
	must(t, err)
	_, err = g.lastPublished(t.Context())
	wantError(t, err, problem.Unavailable, "cannot be read")
	wantError(t, checkEmpty(t.Context(), w.folder()), problem.Unavailable, "checkpoint")
}

func TestAFolderThatHoldsNoLog(t *testing.T) {
	w := newWorld(t)
	for _, dir := range []string{"", w.path("checkpoint")} {
		_, err := newFolder(dir)
		wantError(t, err, problem.BadInput, "is not a folder")
	}
	_, err := VKey(t.Context(), t.TempDir())
	wantError(t, err, problem.BadInput, "holds no log's public key")

	w.write(treeFile, "{")
	_, err = w.folder().Tree(t.Context())
	wantError(t, err, problem.Refused, "is unreadable")
}

func TestATileThatIsCutShort(t *testing.T) {
	for _, short := range []tile{{width: 1}, {width: 1, entries: true}} {
		_, err := short.cut([]byte{0, 2, 'a'})
		testpub.WantError(t, err, "is cut short")
	}
}

func TestNoBlobIsStoredThatAnAuditCouldNotRead(t *testing.T) {
	m, _ := testledger.Release(t, testpub.NewSigner(t, testledger.Host), 0, 1)
	defer func(was limit.Size) { limit.LogBlob = was }(limit.LogBlob)
	limit.LogBlob.Max = 8

	_, err := signedBytes(m)
	wantError(t, err, problem.Refused, "in canonical form the manifest is over the log blob size limit")
	_, err = attach(&tlog.Leaf{}, nil, tlog.Evidence{JWS: "a..b"}, evidence.Pinned(m, nil))
	wantError(t, err, problem.Refused, "the evidence is over the log blob size limit")
}

func TestATileIsNotReadPastItsTree(t *testing.T) {
	w := newWorld(t)
	w.run(0)
	_, err := readTile(t.Context(), w.folder(), tile{width: 2}, 1)
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestAnIndexThatIsCutShortUnderAnOpenLog(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	w.append(l, 0)
	w.append(l, 1)
	must(t, os.Truncate(w.path(indexFile), 0))
	wantReceipt(t, w.append(l, 1), 1, false)
}

func TestALeafIsNotQueuedInALogThatCloses(t *testing.T) {
	l := &Log{closing: make(chan struct{})}
	close(l.closing)
	if err := l.place(t.Context(), &request{lookup: lookup{match: noMatch}}); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestACheckpointThatNeverComesSaysWhy(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	l.awaitTimeout = time.Millisecond
	_, err := l.await(t.Context(), 1)
	testpub.WantError(t, err, "no checkpoint was stored")

	// The guard refuses this, and so would the log's next checkpoint.
	_, _ = l.guard.Sign(log.Checkpoint{Origin: testledger.Origin, Size: 0, Hash: make([]byte, 32)}.Marshal())
	_, err = l.await(t.Context(), 1)
	testpub.WantError(t, err, "the next checkpoint is not signed")
}

func TestAWitnessThatDoesNotKnowTheLog(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusForbidden} {
		wantError(t, new(witness).judge(nil, &fetch.Response{Status: status}, nil), problem.Unavailable, "does not know this log")
	}
}

func TestAWitnessThatHasSeenMoreLeaves(t *testing.T) {
	resp := &fetch.Response{Status: http.StatusConflict, Header: http.Header{"Content-Type": {"text/x.tlog.size"}}}
	wantError(t, new(witness).judge(nil, resp, []byte("3\n")), problem.Refused, "shrank: it has cosigned 3 leaves")
}
