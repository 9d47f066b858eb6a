package state

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/firstuse"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

var noon = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

func sighting(publisher string, at time.Time, withdrawn ...string) Observation {
	s := Observation{Publisher: publisher, IssuedAt: at, Name: MainKey(publisher), IsNamed: true}
	for _, identifier := range withdrawn {
		s.Withdrawn = append(s.Withdrawn, claims.Withdrawal{Identifier: identifier})
	}
	return s
}

func TestSnapshotsOfOneInstantUndoNothing(t *testing.T) {
	var st State
	for _, s := range []Observation{sighting("a.example", noon, "x"), sighting("a.example", noon, "y"), sighting("a.example", noon)} {
		testpub.WantError(t, st.Record(s), "")
	}
	if got := st.Withdrawn("a.example"); len(got) != 2 {
		t.Errorf("withdrawn: %v", got)
	}
}

func TestConcurrentSavesLoseNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ard.state")
	publishers := strings.Fields("a.example b.example c.example d.example e.example f.example")
	var wg sync.WaitGroup
	for _, publisher := range publishers {
		st, err := Open(path)
		testpub.WantError(t, err, "")
		wg.Go(func() {
			testpub.WantError(t, st.Record(sighting(publisher, noon, "x")), "")
			testpub.WantError(t, st.Save(t.Context()), "")
		})
	}
	wg.Wait()
	st, err := Open(path)
	testpub.WantError(t, err, "")
	for _, publisher := range publishers {
		if len(st.Withdrawn(publisher)) != 1 {
			t.Errorf("%s is lost", publisher)
		}
	}
}

const mark = `{"publisher":"a.example","url":"https://a.example/","issuedAt":"2026-12-25T12:00:00Z","withdrawn":[{"identifier":"x"}]}`

func fileOf(marks ...string) string {
	return `{"version":1,"snapshots":[` + strings.Join(marks, ",") + `]}`
}

func TestADamagedFileIsAnError(t *testing.T) {
	for content, want := range map[string]string{
		fileOf(mark):                     "",
		"\uFEFF" + fileOf(mark) + "\r\n": "",
		"":                               "it is empty",
		fileOf(mark)[:40]:                "ends too early",
		"{}":                             "/version: is missing",
		`{"version":3,"snapshots":[]}`:   "this release reads 1 and 2",
		`{"version":2,"snapshots":[],"publishers":[null]}`: `must have a "publisher" of its own`,
		`{"version":1}`:    "/snapshots: must be an array",
		fileOf("null"):     `must have a "publisher"`,
		fileOf(mark, mark): "repeats",
		fileOf(strings.Replace(mark, "withdrawn", "withdrawm", 1)): "unknown object member",
		fileOf(strings.Replace(mark, `"x"`, `""`, 1)):              `no "identifier"`,
	} {
		path := filepath.Join(t.TempDir(), "ard.state")
		testpub.WantError(t, os.WriteFile(path, []byte(content), 0o600), "")
		_, err := Open(path)
		testpub.WantError(t, err, want)
	}
}

// What is read can be written, and reads back the same.
func FuzzParse(f *testing.F) {
	f.Add([]byte(fileOf(mark)))
	f.Fuzz(func(t *testing.T, data []byte) {
		f, err := parse(data)
		if err != nil {
			return
		}
		var st State
		st.replace(f)
		kept := st.contents()
		written, err := jsondoc.Pretty(kept)
		testpub.WantError(t, err, "")
		again, err := parse(written)
		if err != nil || len(again.Snapshots) != len(kept.Snapshots) || len(again.Sites) != len(kept.Sites) {
			t.Errorf("%v became %v: %v", kept, again, err)
		}
	})
}

func TestAPublisherThatWasOnlyMetInPassingIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "state.json")
		record := func(publisher, via string) {
			st, err := Open(path)
			testpub.WantError(t, err, "")
			o := sighting(publisher, noon, "x")
			o.IsNamed = via == ""
			testpub.WantError(t, st.Record(o), "")
			testpub.WantError(t, st.Save(t.Context()), "")
		}
		record("named.example", "")
		record("named.example", "a.example")
		record("once.example", "a.example")
		for range 3 {
			record("often.example", "a.example")
			time.Sleep(unusedFor / 2)
		}
		record("new.example", "")

		st, err := Open(path)
		testpub.WantError(t, err, "")
		for publisher, want := range map[string]int{"named.example": 1, "often.example": 1, "once.example": 0} {
			if got := len(st.Withdrawn(publisher)); got != want {
				t.Errorf("%s has %d withdrawals, want %d", publisher, got, want)
			}
		}
	})
}

func TestStrangersCannotFillTheState(t *testing.T) {
	var st State
	withdrawing := func(publisher, identifier string, isNamed bool) error {
		o := sighting(publisher, noon, identifier)
		o.IsNamed = isNamed
		return st.Record(o)
	}
	large := strings.Repeat("x", int(limit.PublisherState.Max)*3/4)
	testpub.WantError(t, withdrawing("evil.example", strings.Repeat("\x01", len(large)/2), false), "state per publisher limit")
	testpub.WantError(t, withdrawing("partner.example", "x", false), "")
	testpub.WantError(t, withdrawing("acme.example", large+"x", true), "")
	for _, name := range strings.Fields("a b c d e f g") {
		testpub.WantError(t, withdrawing(name+".evil.example", large, false), "")
	}
	testpub.WantError(t, st.Save(t.Context()), "")
	if len(st.sites) != 7 || st.sites["partner.example"] == nil || st.sites["acme.example"] == nil {
		t.Errorf("it keeps %v", slices.Collect(maps.Keys(st.sites)))
	}
	err := st.EditServer(t.Context(), firstuse.Key{Site: "acme.example", Identifier: "a"}, holding(large))
	testpub.WantError(t, err, "state per publisher limit")
}

func TestNoPublisherCanDamageTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.json")
	st, err := Open(path)
	testpub.WantError(t, err, "")
	testpub.WantError(t, st.Record(sighting("a.example", time.Time{})), "before 1970")
	for _, publisher := range []string{"a.example", "www.a.example", "www.www.a.example"} {
		testpub.WantError(t, st.Record(sighting(publisher, noon)), "")
	}
	testpub.WantError(t, st.Save(t.Context()), "")
	testpub.WantError(t, st.Record(sighting("b.example", noon, "")), "")
	testpub.WantError(t, st.Save(t.Context()), "was not saved")
	_, err = Open(path)
	testpub.WantError(t, err, "")
}

func TestARunningProcessOutlastsItsFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.json")
	visit := func(publisher string) *State {
		st, err := Open(path)
		testpub.WantError(t, err, "")
		testpub.WantError(t, st.Record(sighting(publisher, noon, "x")), "")
		testpub.WantError(t, st.Save(t.Context()), "")
		return st
	}
	running := visit("a.example")
	testpub.WantError(t, os.Remove(path), "")
	visit("b.example")
	testpub.WantError(t, running.Load(), "")
	testpub.WantError(t, running.Save(t.Context()), "")
	other := visit("c.example")
	if len(other.Withdrawn("a.example")) != 1 || len(other.Withdrawn("b.example")) != 1 {
		t.Error("something is lost")
	}

	_, err := other.Forget(t.Context(), "a.example")
	testpub.WantError(t, cmp.Or(err, running.Load()), "")
	if len(running.Withdrawn("a.example")) != 0 {
		t.Error("it is not forgotten")
	}
}

func TestALogOutlastsItsKeyAndOtherManifests(t *testing.T) {
	var st State
	signed := func(key, log, url string, at time.Duration) {
		o := sighting("a.example", noon.Add(at))
		o.Signer, o.Name = Signer{Key: key, Log: log}, cmp.Or(url, o.Name)
		testpub.WantError(t, st.Record(o), "")
	}
	signed("first", "own", "", 0)
	signed("first", SharedLog, "https://a.example/team.json", time.Second)
	signed("spiffe://a.example/ci", "", "", 2*time.Second)
	if got := st.Signers("a.example"); len(got) != 1 || got[0].Log != "own" {
		t.Errorf("the signers are %+v", got)
	}
}

func TestAQueryIsNotStored(t *testing.T) {
	const url = "https://a.example/?token=s3cret"
	path := filepath.Join(t.TempDir(), "ard.state")
	testpub.WantError(t, os.WriteFile(path, []byte(fileOf(strings.Replace(mark, "https://a.example/", url, 1))), 0o600), "")
	st, err := Open(path)
	testpub.WantError(t, err, "")
	m, isOutdated := st.Newer(Observation{Publisher: "a.example", Places: []string{Key(url)}})
	if !isOutdated || strings.Contains(m.URL, "s3cret") {
		t.Errorf("the mark of version 1 became %+v", m)
	}
	if _, isOutdated := st.Newer(Observation{Publisher: "a.example", Places: []string{Key(url + "2")}}); isOutdated {
		t.Error("another query is taken for the same place")
	}
}

func TestAFolderThatCannotBeWrittenLeavesMemory(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "ardsign")
	var told error
	st, err := OpenIfWritable(filepath.Join(folder, "state.json"), func(err error) { told = err })
	testpub.WantError(t, err, "")
	testpub.WantError(t, os.Remove(folder), "") // which stops root too
	testpub.WantError(t, st.Record(sighting("a.example", noon, "x")), "")
	testpub.WantError(t, st.Save(t.Context()), "")
	if told == nil || len(st.Withdrawn("a.example")) != 1 {
		t.Errorf("it was told %v, and remembers %v", told, st.Withdrawn("a.example"))
	}
}

func TestUnusedEvidenceIsSwept(t *testing.T) {
	st, err := Open(filepath.Join(t.TempDir(), "state.json"))
	testpub.WantError(t, err, "")
	used, unused := st.Shelf("a.example", "1"), st.Shelf("a.example", "2")
	for _, shelf := range []Shelf{used, unused} {
		testpub.WantError(t, shelf.Write(t.Context(), []Batch{{Archive: "a"}}, "a", fetch.NewArchive("")), "")
	}
	testpub.WantError(t, os.Chtimes(unused.dir, time.Time{}, time.Now().Add(-2*time.Hour)), "")
	st.Sweep(time.Hour)
	kept, _ := used.Read()
	swept, _ := unused.Read()
	if len(kept) != 1 || len(swept) != 0 {
		t.Errorf("kept %v and %v", kept, swept)
	}
}

// One process is still on the first release when the site goes down, and another has shelved the second.
func TestAProcessThatIsBehindLeavesNewerEvidence(t *testing.T) {
	st, err := Open(filepath.Join(t.TempDir(), "state.json"))
	testpub.WantError(t, err, "")
	shelf := st.Shelf("a.example")
	for _, write := range [][2]string{{"first", "first"}, {"second", "second"}, {"first", "outage"}} {
		testpub.WantError(t, shelf.Write(t.Context(), []Batch{{Archive: write[0]}}, write[1], fetch.NewArchive("")), "")
	}
	if batches, _ := shelf.Read(); len(batches) != 1 || batches[0].Archive != "second" {
		t.Errorf("the shelf has %v", batches)
	}
}
