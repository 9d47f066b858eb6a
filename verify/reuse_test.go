package verify_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/verify"
)

// verdictsOf spells all that a result tells its caller.
func verdictsOf(r *verify.Result) string {
	var b strings.Builder
	fmt.Fprintln(&b, r.Snapshot().Verdict)
	for _, e := range r.Entries() {
		fmt.Fprintln(&b, e.Verdict(), e.Signed().JSON())
		for _, s := range e.Signatures() {
			fmt.Fprintln(&b, s.Format, s.Role, s.Verdict, s.Key, s.ExpiresAt)
		}
		for _, a := range e.Attestations() {
			fmt.Fprintln(&b, a.Issuer, a.Status)
		}
	}
	return b.String()
}

func TestAnEarlierResultChangesNoVerdict(t *testing.T) {
	const didURL = "https://acme.example/.well-known/did.json"
	edit := func(old, replacement string) func(*world, *value) {
		return func(_ *world, m *value) { *m = value(strings.ReplaceAll(string(*m), old, replacement)) }
	}
	// Each change must show, by its word, in the verdicts.
	for word, change := range map[string]func(*world, *value){
		"verified":             func(*world, *value) {},
		"expired":              func(w *world, _ *value) { w.now = w.acme.ExpiresAt },
		"not_yet_valid":        func(w *world, _ *value) { w.now = w.now.Add(-time.Hour) },
		"within":               func(w *world, _ *value) { w.opts.ValidFor = 100 * 24 * time.Hour },
		"digest_missing":       func(w *world, _ *value) { w.opts.AllowUnpinned = false },
		"operator_mismatch":    func(w *world, _ *value) { w.source.Domain = "other.example" },
		"key_not_authorized":   func(w *world, _ *value) { w.server.Put(didURL, `{"id":"did:web:acme.example"}`) },
		"identity_unavailable": func(w *world, _ *value) { w.server.Handle(didURL, nil) },
		"another key":          func(w *world, _ *value) { w.server.Publisher("acme.example") }, // with the same kid
		"has the digest":       func(w *world, _ *value) { w.server.Put(cardURL, "{}") },
		"entry_modified":       edit("weather.json", "evil.json"),
		"after signing":        edit(`"host":{`, `"host":{"displayName":"x",`),
	} {
		t.Run(word, func(t *testing.T) {
			w := newWorld(t)
			w.opts.AllowUnpinned = true
			inline := testpub.Entry(id+":inline", "", card)
			manifest := w.acme.Snapshot(testpub.Manifest(
				w.acme.Sign(ard, w.acme.Sign(aic, entry, testpub.Attestation("SBOM", "data:,x", "x"))),
				w.acme.Sign(whole, inline),
				w.acme.Sign(ard, unpinned.SetText("version", "2")),
				// These have signatures that hold, and fail for something else.
				w.acme.Sign(aic, entry.SetText("version", "3")).SetText("description", "added"),
				w.acme.SignRelease(aic, entry.SetText("version", "4")).SetText("version", "5"),
				w.acme.SignRelease(aic, inline.SetText("version", "6")).Set("data", `{"name":"other"}`),
			))
			earlier := w.verify(manifest)
			before := verdictsOf(earlier)

			change(w, &manifest)
			want := verdictsOf(w.verify(manifest))
			if !strings.Contains(want, word) || (want == before) != (word == "verified") {
				t.Fatalf("the change does not show:\n%s", want)
			}
			for range 2 {
				w.source.Earlier = earlier
				earlier = w.verify(manifest)
				if got := verdictsOf(earlier); got != want {
					t.Errorf("got\n%s\nwant\n%s", got, want)
				}
			}
		})
	}
}

func TestAMalformedEntryStaysSo(t *testing.T) {
	w := newWorld(t)
	manifest := testpub.Manifest(w.acme.SignRelease(aic, entry).Set("size", "1e999"))
	w.source.Earlier = w.verify(manifest)
	w.want(w.verify(manifest).Entries()[0].Verdict(), verify.EntryMalformed)
}

func TestAnEarlierResultSparesTheArithmetic(t *testing.T) {
	w := newWorld(t)
	var entries []value
	for i := range 50 {
		entries = append(entries, w.acme.Sign(aic, entry.SetText("version", fmt.Sprint(i))))
	}
	v, earlier := w.verifier(), w.verify(testpub.Manifest(entries...))
	m := testpub.Parse(t, testpub.Manifest(entries[1:]...))
	allocations := func(src verify.Source) float64 {
		return testing.AllocsPerRun(1, func() { v.Signatures(t.Context(), m, src) })
	}
	if anew, again := allocations(verify.Source{}), allocations(verify.Source{Earlier: earlier}); again > anew/2 {
		t.Errorf("%v allocations with an earlier result, and %v without", again, anew)
	}
}
