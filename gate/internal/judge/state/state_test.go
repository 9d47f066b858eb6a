package state

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

var noon = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

func sighting(publisher string, at time.Time, withdrawn ...string) Observation {
	s := Observation{Publisher: publisher, IssuedAt: at, Name: MainKey(publisher)}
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
		`{"version":2,"snapshots":[]}`:   "this release reads 1",
		`{"version":1}`:                  "/snapshots: must be an array",
		fileOf("null"):                   `must have a "publisher"`,
		fileOf(mark, mark):               "repeats",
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
		marks, err := parse(data)
		if err != nil {
			return
		}
		var st State
		for _, m := range marks {
			st.put(m)
		}
		written, err := st.marshal()
		testpub.WantError(t, err, "")
		again, err := parse(written)
		if err != nil || len(again) != len(marks) {
			t.Errorf("%d marks became %d: %v", len(marks), len(again), err)
		}
	})
}
