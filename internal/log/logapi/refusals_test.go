//go:build !windows

package logapi

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/log/ledger"
	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/tlog"
)

func TestAClosedLogIsAskedAgainLater(t *testing.T) {
	t.Parallel()
	s := newService(t, 0, Options{})
	must(t, s.log.Close())
	s.want(post(s.release(0).Text()), http.StatusServiceUnavailable, "shutting down")
}

func TestAnAbandonedRequestIsNoFaultOfTheRelease(t *testing.T) {
	t.Parallel()
	s := newService(t, 0, Options{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s.want(post(s.release(0).Text()).WithContext(ctx), http.StatusRequestTimeout, "abandoned")
}

func TestASubmissionThatWaitedNeedsItsRoomBack(t *testing.T) {
	t.Parallel()
	s := newService(t, 0, Options{})
	s.sites.Handle(testledger.DIDURL, func(w http.ResponseWriter, _ *http.Request) {
		for s.memory.TryAcquire(waitingCharge) { // others take it meanwhile
		}
		_, _ = io.WriteString(w, s.acme.Document())
	})
	s.want(post(s.release(0).Text()), http.StatusServiceUnavailable, "busy")
}

func TestAFileThatCannotBeReadIsNotServedAsEmpty(t *testing.T) {
	t.Parallel()
	s := newService(t, 1, Options{})
	must(t, os.Remove(filepath.Join(s.dir, "tile/0/000.p/1")))
	s.want(get("/tile/0/000.p/1"), http.StatusInternalServerError, "storage failed")

	// A folder opens, and fails only once it is read.
	blob := tlog.BlobPath(catalog.Sum(nil))
	must(t, os.MkdirAll(filepath.Join(s.dir, blob), 0o700))
	resp, err := http.Get(s.URL + "/" + blob)
	if err == nil {
		resp.Body.Close()
		t.Errorf("got status %d", resp.StatusCode)
	}
}

func TestAMissedQuorumIsAGatewayTimeout(t *testing.T) {
	if status, _ := statusOf(problem.Unavailable.Errorf("%w", ledger.ErrNoQuorum)); status != http.StatusGatewayTimeout {
		t.Errorf("got status %d", status)
	}
}
