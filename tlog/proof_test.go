package tlog_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

const named = `{"entries":[],"extensions":{"io.github.ardsign.manifest":{"url":"https://acme.example/ard.json"}}}`

var noon = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

// logged returns a manifest and the proof of its leaf, as edit leaves that.
func logged(tb testing.TB, edit func(*tlog.Leaf)) (*testlog.Log, *catalog.Manifest, []byte) {
	log, manifest := testlog.New(tb), testpub.NewSigner(tb, "acme.example").Snapshot(named)
	leaf := log.Leaf(manifest, noon, tlog.Evidence{})
	edit(&leaf)
	log.Add([]byte("0"), []byte("1"), must(leaf.Marshal()), []byte("3"), []byte("4"))
	return log, testpub.Parse(tb, manifest), must(log.Reader().Proof(tb.Context(), log.Checkpoint(), 2))
}

func TestVerifyProof(t *testing.T) {
	log, m, proof := logged(t, func(*tlog.Leaf) {})
	w := testlog.NewWitness(t, "w.example")
	witnessed := must(tlog.ParsePolicy([]byte("log " + log.VKey + "\nwitness w " + w.VKey + "\nquorum w")))
	_, err := witnessed.VerifyProof(proof, m)
	wantError(t, err, "lacks its quorum")

	log.Files["checkpoint"] = w.Cosign(log.Files["checkpoint"], noon.Add(time.Minute))
	proof = must(log.Reader().Proof(t.Context(), log.Checkpoint(), 2))
	windows := append([]byte("\ufeff"), bytes.ReplaceAll(proof, []byte("\n"), []byte("\r\n"))...)
	reformatted := must(catalog.Parse(jsondoc.Of(m).Indent()))
	for _, data := range [][]byte{proof, windows} {
		got, err := witnessed.VerifyProof(data, reformatted)
		if err != nil || got.Origin != testlog.Origin || got.Index != 2 || !got.Leaf.Time.Equal(noon) || got.WitnessedAt.Sub(noon) != time.Minute {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestProofOfSomethingElse(t *testing.T) {
	for want, edit := range map[string]func(*tlog.Leaf){
		"an observation":  func(l *tlog.Leaf) { l.Kind = tlog.Observation },
		"the manifest is": func(l *tlog.Leaf) { l.Manifest = catalog.Sum(nil) },
		"another host":    func(l *tlog.Leaf) { l.Host, l.Signer = "other.example", "did:web:other.example" },
		"another signer":  func(l *tlog.Leaf) { l.Signer = "spiffe://acme.example/ci" },
		"another URL":     func(l *tlog.Leaf) { l.URL = "" },
	} {
		log, m, proof := logged(t, edit)
		_, err := log.Policy().VerifyProof(proof, m)
		if wantError(t, err, want); !errors.Is(err, tlog.ErrNotLogged) {
			t.Errorf("%s: not ErrNotLogged", want)
		}
	}
}

func TestInvalidProof(t *testing.T) {
	log, m, proof := logged(t, func(*tlog.Leaf) {})
	lines := strings.SplitAfter(string(proof), "\n")
	for _, c := range []struct{ old, edited, want string }{
		{"@v1", "@v2", "line 1"},
		{lines[1], "", "line 2"},
		{"extra ", "extra \r", "line 2"},
		{"index 2", "index 02", "line 3"},
		{"index 2", "index +2", "line 3"},
		{"index 2", "2", "line 3"},
		{lines[3], "AAAA\n", "line 4"},
		{string(log.Files["checkpoint"]), "", "ends before its checkpoint"},
		{"index 2", "index 3", "does not lead"},
		{"index 2", "index 99", "does not lead"},
		{lines[3], "", "does not lead"},
		{lines[3], lines[4], "does not lead"},
		{lines[1], "extra AAAA\n", "does not lead"},
		{"\n5\n", "\n6\n", "does not verify"},
		{"index 2", strings.Repeat(" ", 1<<20), "proof size limit"},
	} {
		_, err := log.Policy().VerifyProof([]byte(strings.Replace(string(proof), c.old, c.edited, 1)), m)
		if wantError(t, err, c.want); errors.Is(err, tlog.ErrNotLogged) {
			t.Errorf("%s: is ErrNotLogged", c.want)
		}
	}
	_, err := log.Policy().VerifyProof(must(log.Reader().Proof(t.Context(), log.Checkpoint(), 1)), m)
	wantError(t, err, "leaf is unreadable")
}

func FuzzVerifyProof(f *testing.F) {
	log, m, proof := logged(f, func(*tlog.Leaf) {})
	f.Add(proof)
	policy := log.Policy()
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := policy.VerifyProof(data, m); err == nil && (got.Index != 2 || !got.Leaf.Time.Equal(noon)) {
			t.Errorf("proved %+v, which is not in the log", got)
		}
	})
}

var storedLeaf = `{"evidence":"sha256:` + strings.Repeat("e", 64) + `","host":"acme.example","kind":"release","manifest":"sha256:` + strings.Repeat("a", 64) +
	`","signer":"did:web:acme.example","time":"2026-12-25T12:00:00Z","url":"https://acme.example/ard.json","v":1}`

func TestParseLeaf(t *testing.T) {
	leaf, err := tlog.ParseLeaf([]byte(storedLeaf))
	if err != nil || leaf.Host != "acme.example" || !leaf.Time.Equal(noon) {
		t.Fatalf("got %+v, %v", leaf, err)
	}
	leaf.Time = noon.Add(time.Millisecond).In(time.FixedZone("", 3600))
	if got := string(must(leaf.Marshal())); got != storedLeaf {
		t.Errorf("marshalled as %s", got)
	}
	for _, c := range [][3]string{
		{`"host":`, `"host": `, "canonical"},
		{`"host":"a`, `"host":"\u0061`, "canonical"},
		{`"v":1`, `"v":1,"x":1`, "canonical"},
		{`12:00:00Z`, `13:00:00+01:00`, "canonical"},
		{`"v":1`, `"v":1,"host":"b.example"`, "unreadable"},
		{`"v":1`, `"v":2`, "version 2"},
		{`"release"`, `""`, "unknown kind"},
		{`"host":"a`, `"host":"A`, "not a lower-case domain"},
		{`did:web:acme`, `did:web:other`, "cannot speak"},
		{`sha256:a`, `sha256:../`, "manifest is not"},
		{`sha256:e`, `sha256:`, "evidence is not"},
		{`"time":"2026-12-25T12:00:00Z",`, ``, "no time"},
		{`ard.json`, strings.Repeat("a", 1<<16), "64 KiB"},
	} {
		_, err := tlog.ParseLeaf([]byte(strings.Replace(storedLeaf, c[0], c[1], 1)))
		wantError(t, err, c[2])
	}
}

func FuzzParseLeaf(f *testing.F) {
	f.Add([]byte(storedLeaf))
	f.Fuzz(func(t *testing.T, data []byte) {
		leaf, err := tlog.ParseLeaf(data)
		_, rest, _ := bytes.Cut(data, []byte(`"host":"`))
		if err == nil && leaf.Kind.Known() && !bytes.HasPrefix(rest, []byte(leaf.Host+`"`)) {
			t.Errorf("a search for %s would miss this leaf", leaf.Host)
		}
	})
}

func TestUnknownKindIsNotLogged(t *testing.T) {
	log, m, _ := logged(t, func(*tlog.Leaf) {})
	release := must(log.Reader().Leaf(t.Context(), log.Checkpoint(), 2))
	log.Add(bytes.Replace(release, []byte(`"release"`), []byte(`"later"`), 1))
	_, err := log.Policy().VerifyProof(must(log.Reader().Proof(t.Context(), log.Checkpoint(), 5)), m)
	if wantError(t, err, "unknown kind"); !errors.Is(err, tlog.ErrNotLogged) {
		t.Errorf("got %v", err)
	}
}
