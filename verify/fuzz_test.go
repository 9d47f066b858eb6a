package verify_test

import (
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/verify"
)

// FuzzVerify changes a signed manifest. Whatever still verifies must be what was signed.
func FuzzVerify(f *testing.F) {
	const site = "../testdata/v1/site/.well-known/"
	seed := read(f, site+"ard.json")
	signed, opts := must(catalog.Parse(seed)), verify.Options{Now: fixtureDay}
	opts.Resolver = &didweb.Resolver{
		HTTPClient: fetch.NewClient(fetch.Config{Offline: true}),
		Documents:  []*didweb.Document{must(didweb.ParseDocument(read(f, site+"did.json")))},
	}
	verifier := must(verify.New(opts))
	described := func(e *catalog.Entry) value { return value(e.JSON()).Without("trustManifest", "trustManifests") }
	f.Add(seed)
	f.Add([]byte(`{"entries":[` + value(signed.Entries()[1].JSON()).Compact() + `]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := catalog.Parse(data)
		if err != nil {
			return
		}
		result := verifier.Signatures(t.Context(), m, verify.Source{})
		if result.Snapshot().Status == verify.Verified && must(m.Digest()) != must(signed.Digest()) {
			t.Fatal("the snapshot of another manifest verifies")
		}
		for _, e := range result.Entries() {
			got := described(e.Claimed())
			if e.Authentic() && !jsondoc.Equal(got, described(signed.Entries()[0])) && !jsondoc.Equal(got, described(signed.Entries()[1])) {
				t.Fatalf("an entry that nobody signed is authentic: %s", got)
			}
		}
	})
}
