package audit_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
	"github.com/ardsign/ardsign/verify"
)

func describe(changes []audit.Change) (lines []string) {
	for _, c := range changes {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(c.Kind, " ", c.Identifier)))
		for _, m := range slices.Concat(c.Members, c.Artifact) {
			if c.Kind == audit.Changed && m.Path != "/digest" {
				lines = append(lines, fmt.Sprintf("%s %s>%s", m.Path, string(m.Old), string(m.New)))
			}
		}
	}
	return lines
}

func TestChanges(t *testing.T) {
	w := newWorld(t)
	other := testpub.Entry("urn:air:acme.example:mcp:other", "", `{}`)
	release := func(card jsondoc.Value, rest ...jsondoc.Value) {
		w.release(ardURL, append(rest, w.nested("", card))...)
	}
	assessed := func() jsondoc.Value { return w.assessor.SignRelease(catalog.AICatalog, w.card("1", cardA), soc2) }
	release(w.signed(assessed()), other)
	release(w.assessor.SignRelease(catalog.AICatalog, w.signed(w.card("1", cardA)), soc2), other)
	release(w.signed(w.assessor.SignRelease(catalog.AICatalog, w.card("2", cardB).SetText("description", "new"), soc2.SetText("type", "ISO"))))
	w.log.Append(w.leaf(w.acme.Snapshot(w.manifest(ardURL).SetText("specVersion", "1.0"))))

	for i, want := range [][]string{
		{"added urn:air:acme.example:mcp:other", "added urn:air:acme.example:bundle", "added " + weather},
		nil,
		{
			"changed " + weather, `/version "1">"2"`,
			`/trustManifests/did:web:assessor.example/attestations/0/type "SOC2-Type2">"ISO"`, `/description >"new"`,
			`/remotes/0/url "https://a.acme.example/mcp">"https://a.acme.example/v2"`,
			"removed urn:air:acme.example:mcp:other",
		},
		{"changed", `/specVersion >"1.0"`, "removed urn:air:acme.example:bundle", "removed " + weather},
	} {
		got := describe(w.history()[i].Changes)
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("release %d:\n%s", i, strings.Join(got, "\n"))
		}
	}
}

func TestReleasesOutliveTheirKeys(t *testing.T) {
	w := newWorld(t)
	first := w.publish("1", cardA)
	w.acme.Key = testpub.NewKey(t)
	w.log.Append(w.log.Leaf(w.manifest(ardURL), w.now, tlog.Evidence{Local: []string{w.acme.ID}}, w.acme))
	late := w.leaf(w.manifest(ardURL))
	late.Time = w.acme.ExpiresAt
	w.log.Append(late)
	w.acme = w.ca.SVID("spiffe://acme.example/ci", w.now)
	w.release(ardURL)

	h := w.history()
	if h[0].Status != verify.Verified || h[1].Status != verify.Verified || h[0].Keys[0] == h[1].Keys[0] || h[0].Local != nil || len(h[1].Local) != 1 {
		t.Errorf("got %+v\nand %+v", h[0], h[1])
	}
	if h[2].Reason != verify.Expired || h[2].Signer != "" || h[3].Signer != w.acme.ID {
		t.Errorf("got %+v\nand %+v", h[2], h[3])
	}
	a := w.auditor()
	a.SPIFFEIDs = []string{"spiffe://acme.example/release"}
	if r := must(a.History(t.Context(), host)).Releases[3]; r.Reason != verify.OperatorMismatch {
		t.Errorf("an unlisted workload's release is %v", r.Verdict)
	}
	if m := must(a.Find(t.Context(), host, audit.Query{Index: &h[0].Index})).Manifest; !jsondoc.Equal(jsondoc.Of(m), first) {
		t.Errorf("the first manifest came back as %s", m.JSON())
	}
}

// others adds leaves of another host, whose URL mentions ours.
func (w *world) others(n int) {
	leaf := w.leaf(testpub.Manifest())
	leaf.Kind, leaf.Host, leaf.URL = tlog.Observation, "acme.example.net", `"host":"acme.example"`
	w.log.Add(slices.Repeat([][]byte{must(leaf.Marshal())}, n)...)
}

func TestHistoryIsIncremental(t *testing.T) {
	w := newWorld(t)
	w.publish("1", cardA)
	w.others(600)
	w.history()
	w.publish("1", cardB)

	var read sync.Map
	a := &audit.Auditor{Policy: w.log.Policy(), State: must(audit.ParseState(must(w.state.Marshal())))}
	a.Log = tlog.NewReader(func(ctx context.Context, path string) ([]byte, error) {
		read.Store(path, true)
		return w.log.Read(ctx, path)
	})
	h := must(a.History(t.Context(), host)).Releases
	if len(h) != 2 || h[1].Index != 601 || codes(h[1].Alerts) != "artifact_changed" {
		t.Errorf("got %+v", h)
	}
	if _, again := read.Load("tile/entries/000"); again {
		t.Error("the first bundle was read again")
	}
	if h := must(a.History(t.Context(), "acme.example.net")).Releases; len(h) != 600 {
		t.Errorf("a host that is new to the state has %d records", len(h))
	}
}

func TestDamageIsCaught(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(w *world, first tlog.Leaf)
		want   string
	}{
		"a leaf moved to another host": {func(w *world, _ tlog.Leaf) {
			const path = "tile/entries/000.p/2"
			w.log.Files[path] = bytes.Replace(w.log.Files[path], []byte(`"host":"a`), []byte(`"host":"b`), 1)
		}, "leaf 0 in tile/entries/000.p/2"},
		"a manifest edited":              {func(w *world, l tlog.Leaf) { w.log.Files[tlog.BlobPath(l.Manifest)] = []byte(`{"entries":[]}`) }, "leaf 0: the log is damaged: blob/"},
		"a manifest missing":             {func(w *world, l tlog.Leaf) { delete(w.log.Files, tlog.BlobPath(l.Manifest)) }, "leaf 0: the log is damaged: blob/"},
		"evidence missing":               {func(w *world, l tlog.Leaf) { delete(w.log.Files, tlog.BlobPath(l.Evidence)) }, "leaf 0: the log is damaged: blob/"},
		"an artifact edited":             {func(w *world, _ tlog.Leaf) { w.log.Files[tlog.BlobPath(catalog.Sum([]byte(cardB)))] = []byte(cardA) }, "leaf 1: the log is damaged: blob/"},
		"a leaf misspelled":              {func(w *world, l tlog.Leaf) { w.log.Add(append(must(l.Marshal()), ' ')) }, "leaf 2: the leaf is not in canonical form"},
		"a release under another URL":    {func(w *world, l tlog.Leaf) { l.URL = betaURL; w.log.Append(l) }, "leaf 2: it names another URL"},
		"a release under another signer": {func(w *world, l tlog.Leaf) { l.Signer = "spiffe://acme.example/ci"; w.log.Append(l) }, "leaf 2: it names another URL or signer"},
		"a manifest not in signed form":  {func(w *world, l tlog.Leaf) { l.Manifest = w.log.Put([]byte(`{"entries": []}`)); w.log.Append(l) }, "leaf 2: its manifest is not stored as"},
		"evidence unreadable":            {func(w *world, l tlog.Leaf) { l.Evidence = w.log.Put([]byte(`[]`)); w.log.Append(l) }, "leaf 2: the evidence is unreadable"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			first := w.leaf(w.publish("1", cardA))
			w.publish("2", cardB)
			c.damage(w, first)
			_, err := w.auditor().Check(t.Context())
			if wantError(t, err, c.want); problem.KindOf(err) != problem.Refused {
				t.Errorf("kind = %d", problem.KindOf(err))
			}
			if !bytes.Equal(must(w.state.Marshal()), must(new(audit.State).Marshal())) {
				t.Error("the state moved")
			}
			h, err := w.auditor().History(t.Context(), host)
			if strings.HasPrefix(name, "a leaf") {
				wantError(t, err, c.want)
				return
			}
			_, cause, _ := strings.Cut(c.want, ": ")
			if !slices.ContainsFunc(h.Releases, func(r audit.Release) bool {
				return r.Status == verify.Inconclusive && r.Signer == "" && strings.Contains(r.Message, cause) && codes(r.Alerts) == "record_unreadable"
			}) {
				t.Errorf("history = %+v, %v", h.Releases, err)
			}
		})
	}
}

func TestCheck(t *testing.T) {
	w := newWorld(t)
	w.publish("1", cardA)
	delete(w.log.Files, tlog.BlobPath(catalog.Sum([]byte(cardA)))) // an artifact is optional
	w.others(299)
	a := w.auditor()
	var done uint64
	a.Progress = func(n, _ uint64) { done = n }
	if s, err := a.Check(t.Context()); err != nil || s.Releases != 1 || s.Observations != 299 || done != 300 {
		t.Errorf("got %+v, %v, progress %d", s, err, done)
	}
	w.log.Append(w.leaf(w.manifest(ardURL).SetText("forged", "yes")))
	w.log.Add([]byte("no leaf"))
	_, err := a.Check(t.Context())
	wantError(t, err, "leaf 300: the release does not verify")
}

func TestForkAndShrink(t *testing.T) {
	w := newWorld(t)
	w.publish("1", cardA)
	old := w.log.Fork()
	w.publish("2", cardB)
	saved := must(w.auditor().Check(t.Context())).Checkpoint
	before := must(w.state.Marshal())
	w.log = old
	for _, want := range []string{"shrank", "forked", "forked"} {
		_, checkErr := w.auditor().Check(t.Context())
		_, historyErr := w.auditor().History(t.Context(), host)
		_, monitorErr := w.auditor().Monitor(t.Context(), []string{host}, audit.MonitorOptions{HTTPClient: testpub.NewServer(t).Client()})
		for _, err := range []error{checkErr, historyErr, monitorErr} {
			wantError(t, err, want)
			fork, ok := errors.AsType[*audit.InconsistencyError](err)
			if !ok || !bytes.Equal(fork.Older.Signed, saved.Signed) || !bytes.Equal(fork.Newer.Signed, old.Files["checkpoint"]) {
				t.Errorf("no proof in %v", err)
			}
		}
		w.publish("3", cardB)
	}
	if !bytes.Equal(must(w.state.Marshal()), before) {
		t.Error("the state moved")
	}
}

func TestWitnessAddedLater(t *testing.T) {
	w, witness := newWorld(t), testlog.NewWitness(t, "w.example")
	w.publish("1", cardA)
	w.history()
	a := w.auditor()
	a.Policy = must(tlog.ParsePolicy([]byte("log " + w.log.VKey + "\nwitness w " + witness.VKey + "\nquorum w")))
	_, err := a.Check(t.Context())
	wantError(t, err, "lacks its quorum")
	w.log.Files["checkpoint"] = witness.Cosign(w.log.Files["checkpoint"], w.now)
	if s, err := a.Check(t.Context()); err != nil || !s.Checkpoint.WitnessedAt.Equal(w.now) {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestBadState(t *testing.T) {
	w := newWorld(t)
	w.publish("1", cardA)
	w.history()
	good := string(must(w.state.Marshal()))
	for _, c := range [][3]string{
		{`"version": 2`, `"version": 3`, "of version 1"},
		{`"scanned"`, `"seen"`, "not a state file"},
		{`"scanned": 1`, `"scanned": 0`, "contradicts"},
		{`"reported": 0`, `"reported": 2`, "contradicts"},
		{`"host": "a`, `"host": "b`, "contradicts"},
		{`"scanned": 1`, `"scanned": 2`, "ahead of"},
		{`"scanned"`, `"unread": [{"index": 7}], "scanned"`, "contradicts"},
		{`"scanned"`, `"publisher": {}, "scanned"`, "contradicts"},
		{`"scanned"`, `"publisher": {"released": {"manifests": {"a": {"index": 0}}}}, "scanned"`, "contradicts"},
		{`\n1\n`, `\n2\n`, "not of this log"},
	} {
		a := w.auditor()
		var err error
		if a.State, err = audit.ParseState([]byte(strings.Replace(good, c[0], c[1], 1))); err == nil {
			_, err = a.History(t.Context(), host)
		}
		wantError(t, err, c[2])
	}
	w.log = testlog.New(t)
	_, err := w.auditor().Check(t.Context())
	if wantError(t, err, "not of this log"); problem.KindOf(err) != problem.BadInput {
		t.Errorf("kind = %d", problem.KindOf(err))
	}
}

func FuzzParseState(f *testing.F) {
	w := newWorld(f)
	w.publish("1", cardA)
	w.history()
	f.Add(must(w.state.Marshal()))
	w.observe(betaURL, testpub.Manifest(w.card("2", cardMoved)))
	opts := audit.MonitorOptions{HTTPClient: fetch.NewClient(fetch.Config{Offline: true})}
	must(w.auditor().Monitor(f.Context(), []string{host}, opts))
	f.Add(must(w.state.Marshal()))
	f.Add(must(os.ReadFile("../testdata/state.json")))
	w.publish("1", cardB)
	policy := w.log.Policy()
	f.Fuzz(func(t *testing.T, data []byte) {
		state, err := audit.ParseState(data)
		if err != nil {
			return
		}
		// Whatever opens must be safe to go on from, and must then open again.
		a := audit.Auditor{Log: w.log.Reader(), Policy: policy, State: state}
		_, _ = a.Monitor(t.Context(), []string{host}, opts)
		if _, err := audit.ParseState(must(state.Marshal())); err != nil {
			t.Error(err)
		}
	})
}
