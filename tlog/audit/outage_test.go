package audit_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
)

const logURL = "https://log.example/"

// hostLog serves the log, and answers for what it lacks as missing does.
func (w *watch) hostLog(missing http.HandlerFunc) {
	w.server.Handle(logURL+"*", func(out http.ResponseWriter, r *http.Request) {
		if data, ok := w.log.Files[r.URL.Path[1:]]; ok {
			_, _ = out.Write(data)
		} else {
			missing(out, r)
		}
	})
	w.reader = tlog.Open(logURL, w.opts.HTTPClient)
}

// lose takes a file out of the log, until the function that it returns is called.
func (w *world) lose(path string) (restore func()) {
	data := w.log.Files[path]
	delete(w.log.Files, path)
	return func() { w.log.Files[path] = data }
}

// publishListed is publish, with the card named in the evidence as a log names it.
func (w *world) publishListed(version string, card jsondoc.Value) (jsondoc.Value, tlog.Leaf) {
	m := w.manifest(ardURL, w.signed(w.card(version, card)))
	leaf := w.log.Leaf(m, w.now, tlog.Evidence{Artifacts: []catalog.Digest{catalog.Sum([]byte(card))}}, w.acme)
	w.log.Append(leaf)
	w.wait(time.Minute)
	return m, leaf
}

var evasiveHosts = map[string]http.HandlerFunc{
	"status 403":   func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) },
	"an HTML page": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(page)) },
}

func TestLostRecordIsReportedWhenItIsBack(t *testing.T) {
	w := newWatch(t)
	w.serve(w.publish("1", cardA))
	w.expect(1, "")
	_, swap := w.publishListed("1", cardB)
	w.serve(w.publish("2", cardA))
	restore := w.lose(tlog.BlobPath(swap.Manifest))
	w.expect(2, "record_unreadable")
	w.expect(0, "record_unreadable")
	restore()
	w.expect(2, "artifact_changed")
	w.expect(0, "")
}

func TestLostCardIsReportedWhenItIsBack(t *testing.T) {
	w := newWatch(t)
	w.serve(w.publish("1", cardA))
	w.expect(1, "")
	w.publishListed("2", cardMoved)
	w.serve(w.publish("3", cardA))
	restore := w.lose(tlog.BlobPath(catalog.Sum([]byte(cardMoved))))
	w.expectOutage("lacks the artifact", "")
	w.expectOutage("lacks the artifact", "")
	w.wait(time.Hour)
	w.expect(0, "")
	restore()
	w.expect(2, "endpoint_changed")
	w.expect(0, "")
}

func TestEvasiveLogHost(t *testing.T) {
	for cause, missing := range evasiveHosts {
		w := newWatch(t)
		w.hostLog(missing)
		w.log.Put([]byte(page))
		w.release(ardURL, w.signed(w.card("0", page)))
		w.release(ardURL, w.withheld(w.signed(w.card("2", cardMoved)))) // a log need not hold it
		w.serve(w.publish("1", cardA))
		w.expect(3, "")

		m, swap := w.publishListed("1", cardB)
		w.serve(m)
		restore := w.lose(tlog.BlobPath(swap.Evidence))
		w.expectOutage(cause, "")
		restore()
		for _, path := range []string{"checkpoint", "tile/0/000.p/4"} {
			restore := w.lose(path)
			a := audit.Auditor{Log: w.reader, Policy: w.log.Policy()}
			_, err := a.History(t.Context(), host)
			if wantError(t, err, cause); problem.KindOf(err) != problem.Unavailable {
				t.Errorf("%s: kind %d", path, problem.KindOf(err))
			}
			restore()
		}
		w.expect(1, "artifact_changed")
	}
}

func TestStaleCheckpoint(t *testing.T) {
	w := newWatch(t)
	w.publish("1", cardA)
	stale, fork := w.log.Files["checkpoint"], w.log.Fork()
	w.publish("2", cardB)
	w.serve(w.publish("3", cardA))
	w.wait(24 * time.Hour) // the log is uploaded long after its leaves were dated
	w.expect(3, "")
	serving := func(checkpoint []byte) error {
		w.log.Files["checkpoint"] = checkpoint
		_, err := w.auditor().Monitor(t.Context(), []string{host}, w.opts)
		return err
	}

	if err := serving(stale); problem.KindOf(err) != problem.Unavailable || errors.Is(err, tlog.ErrInconsistent) {
		t.Errorf("a stale cache gives %v", err)
	}
	fork.Add([]byte("another leaf"))
	if err := serving(fork.Files["checkpoint"]); !errors.Is(err, tlog.ErrInconsistent) {
		t.Errorf("a smaller fork gives %v", err)
	}
	w.wait(time.Hour)
	if err := serving(stale); !errors.Is(err, tlog.ErrInconsistent) {
		t.Errorf("after the grace, a stale cache gives %v", err)
	}
}

func TestCostFollowsWhatIsNew(t *testing.T) {
	const most = 20
	w := newWatch(t)
	w.hostLog(http.NotFound)
	card := func(n int) jsondoc.Value { return jsondoc.Value(cardA).Set("n", jsondoc.Int(int64(n))) }
	for n := range 300 {
		w.serve(w.publish(fmt.Sprint(n), card(n)))
	}
	w.expect(300, "")
	requests := func(do func()) []string {
		before := len(w.server.Requests())
		do()
		return w.server.Requests()[before:]
	}

	w.serve(w.publish("0", card(300)))
	if asked := requests(func() { w.expect(1, "artifact_changed") }); len(asked) > most {
		t.Errorf("one release took %q", asked)
	}
	isBlob := func(url string) bool { return strings.Contains(url, "/blob/") }
	if asked := requests(func() { w.expect(0, "") }); slices.ContainsFunc(asked, isBlob) {
		t.Errorf("a quiet pass took %q", asked)
	}
	asked := requests(func() {
		a := audit.Auditor{Log: w.reader, Policy: w.log.Policy()}
		if r := must(a.Find(context.Background(), host, audit.Query{Index: new(uint64)})); r.Release.Signer != w.acme.ID {
			t.Errorf("found %+v", r)
		}
	})
	if len(asked) > most/2 {
		t.Errorf("the first manifest took %q", asked)
	}
}
