package audit_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
	"github.com/ardsign/ardsign/verify"
)

// expectAlert runs a pass, and looks for an alert that says want.
func (w *watch) expectAlert(want string) {
	w.Helper()
	if r := w.pass(); !strings.Contains(fmt.Sprint(r.Alerts), want) {
		w.Errorf("got %v and %v; want an alert with %q", r.Alerts, r.Unchecked, want)
	}
}

func TestAnAuditorChecksWhatItIsGiven(t *testing.T) {
	w := newWorld(t)
	for _, a := range []*audit.Auditor{{Log: w.log.Reader(), State: &w.state}, {Policy: w.log.Policy(), State: &w.state}} {
		_, err := a.History(t.Context(), host)
		wantError(t, err, "needs a log and a policy")
	}
	_, err := w.auditor().History(t.Context(), "https://acme.example")
	wantError(t, err, "is not a domain")
}

func TestReleaseErr(t *testing.T) {
	for name, c := range map[string]struct {
		kind   tlog.Kind
		status verify.Status
		reason verify.Reason
		want   string
	}{
		"a verified release":        {tlog.Release, verify.Verified, "", ""},
		"an invalid release":        {tlog.Release, verify.Invalid, verify.SignatureInvalid, "release 0 is invalid"},
		"an unsigned observation":   {tlog.Observation, verify.Unsigned, verify.NotSigned, ""},
		"an unreadable observation": {tlog.Observation, verify.Invalid, verify.Reason(audit.RecordUnreadable), "observation 0 is invalid"},
	} {
		t.Run(name, func(t *testing.T) {
			var r audit.Release
			r.Kind, r.Status, r.Reason = c.kind, c.status, c.reason
			testpub.WantError(t, r.Err(), c.want)
		})
	}
}

func TestAStateWithHostsNeedsACheckpoint(t *testing.T) {
	_, err := audit.ParseState([]byte(`{"version":1,"hosts":{"acme.example":{}}}`))
	wantError(t, err, "has hosts but no checkpoint")
}

func TestAStatePastItsLimitIsNeitherReadNorWritten(t *testing.T) {
	w := newWorld(t)
	w.publish("1", cardA)
	w.history()
	data := must(w.state.Marshal())

	defer func(was limit.Size) { limit.State = was }(limit.State)
	limit.State.Max = int64(len(data)) - 2
	path := filepath.Join(t.TempDir(), "state.json")
	testpub.WantError(t, os.WriteFile(path, data, 0o600), "")
	wantError(t, new(audit.Auditor).Load(path), "state file size limit")
	_, err := w.state.Marshal()
	wantError(t, err, "state file size limit")
}

func TestAnotherDomainsDIDDocumentAuthorizesNothing(t *testing.T) {
	w := newWatch(t)
	w.serve(w.publish("1", cardA))
	w.expect(1, "")
	w.server.Put(didURL, strings.ReplaceAll(w.acme.Document(), host, "other.example"))
	w.expectAlert("is the document of did:web:other.example")
}

func TestARollbackNamesBothReleases(t *testing.T) {
	w := newWatch(t)
	w.grace = 0
	w.serve(w.publish("1", cardA))
	w.publish("2", cardB)
	w.expectAlert("serves release 0, which release 1 replaced")
}

func TestPaddingPastTheLimitHidesNoManifest(t *testing.T) {
	w := newWatch(t)
	w.serve(w.publish("1", cardA))
	w.server.Put(betaURL, string(w.release(betaURL)))
	w.pass()

	defer func(was limit.Size) { limit.Manifest = was }(limit.Manifest)
	limit.Manifest.Max = 16 << 10
	w.server.Put(betaURL, `{"entries":[]}`+strings.Repeat(" ", 16<<10))
	w.expectAlert("manifest size limit")
}

// A blob that is out of reach must not pass for one that the log never had.
func TestABlobThatIsOutOfReachStopsTheAudit(t *testing.T) {
	for name, play := range map[string]func(w *world) (unreachable string){
		"a nested manifest": func(w *world) string {
			link := w.nested(betaURL, w.signed(w.card("1", cardA)))
			w.release(ardURL, link)
			return tlog.BlobPath(catalog.Digest(link.Get("digest").Text()))
		},
		"a card that changed": func(w *world) string {
			w.publish("1", cardA)
			w.publish("2", cardMoved)
			return tlog.BlobPath(catalog.Sum([]byte(cardMoved)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			unreachable := play(w)
			w.reader = tlog.NewReader(func(ctx context.Context, path string) ([]byte, error) {
				if path == unreachable {
					return nil, errors.New("the disk is busy")
				}
				return w.log.Read(ctx, path)
			})
			_, err := w.auditor().History(t.Context(), host)
			wantError(t, err, "the disk is busy")
			if problem.KindOf(err) != problem.Unavailable {
				t.Errorf("%v is no outage", err)
			}
		})
	}
}

// One policy may trust two logs, and the second is no fork of the first.
func TestAStateOfAnotherTrustedLog(t *testing.T) {
	w := newWorld(t)
	skey, vkey, _ := note.GenerateKey(rand.Reader, "other.example")
	text, _, _ := strings.Cut(string(w.log.Files["checkpoint"]), "\n\n")
	_, sizeAndRoot, _ := strings.Cut(text, "\n")

	a := w.auditor()
	a.Policy = must(tlog.ParsePolicy([]byte("log " + w.log.VKey + "\nlog " + vkey + "\nquorum none")))
	a.SetSeen(must(note.Sign(&note.Note{Text: "other.example\n" + sizeAndRoot + "\n"}, must(note.NewSigner(skey)))))
	_, err := a.History(t.Context(), host)
	wantError(t, err, "not of this log: it follows other.example")
}

func TestASiteNamesNoPlainLogAndNoBrokenKey(t *testing.T) {
	w := newWatch(t)
	config := w.server.Config()
	config.AllowPrivate = []string{"127.0.0.1"}
	for url, want := range map[string]string{"http://" + w.server.Addr: "no https URL", logURL: "the log key that acme.example names"} {
		log := jsondoc.Absent.SetText("url", url).SetText("vkey", "broken")
		w.serve(testpub.Manifest().Set("extensions", jsondoc.Absent.Set(claims.LogExtension, log)))
		_, err := new(audit.Auditor).FindLog(t.Context(), fetch.NewClient(config), host)
		wantError(t, err, want)
	}
}

func TestAKeptCheckpointOfAnUntrustedLog(t *testing.T) {
	a := newWorld(t).auditor()
	a.SetSeen(testlog.New(t).Files["checkpoint"])
	_, err := a.History(t.Context(), host)
	wantError(t, err, "the checkpoint kept beside it")
}

func TestALostRecordThatIsNowOutOfReachIsAnOutage(t *testing.T) {
	w := newWatch(t)
	_, lost := w.publishListed("1", cardA)
	w.serve(w.publish("2", cardA))
	w.lose(tlog.BlobPath(lost.Manifest))
	w.expect(2, "record_unreadable")
	w.hostLog(evasiveHosts["status 403"])
	w.expectOutage("leaf 0: ", "")
}

func TestTheEndpointsOfLargeSitesAreBounded(t *testing.T) {
	defer func(was limit.Size) { limit.EndpointsPerPass = was }(limit.EndpointsPerPass)
	limit.EndpointsPerPass.Max = 1
	w := newWatch(t)
	small := testpub.Manifest(w.card("1", cardA))
	w.serve(small)
	w.expect(0, "unlogged")
	w.serve(small.SetText("padding", strings.Repeat("x", 1<<20)))
	w.expectOutage("endpoints per run limit", "unlogged")
}

func TestTheNestedManifestsOfASiteAreBoundedTogether(t *testing.T) {
	defer func(was limit.Size) { limit.Manifest = was }(limit.Manifest)
	limit.Manifest.Max = 16 << 10
	w := newWatch(t)
	var links []jsondoc.Value
	for _, url := range []string{betaURL, bundleURL} {
		half := testpub.Manifest(testpub.Entry(weather, url+".card", cardA)).SetText("padding", strings.Repeat("x", 8<<10))
		w.server.Put(url, string(half))
		links = append(links, testpub.Entry(weather, url, half).SetText("type", "application/ai-catalog+json").SetText("version", url))
	}
	w.serve(testpub.Manifest(links...))
	w.pass()
	if opened := w.server.Count(betaURL+".card") + w.server.Count(bundleURL+".card"); opened != 1 {
		t.Errorf("%d were opened, after the requests %q", opened, w.server.Requests())
	}
}
