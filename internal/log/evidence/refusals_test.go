package evidence_test

import (
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestAnObservationKeepsOnlyWhatItsEntriesPin(t *testing.T) {
	const url = "https://acme.example/card.json"
	m := testpub.Parse(t, testpub.Manifest(testpub.Entry("urn:air:acme.example:a", url, "{}")))
	for served, want := range map[string]bool{"{}": true, `{"other":1}`: false} {
		_, kept := evidence.Observed(m, map[string][]byte{url: []byte(served)}).Blobs[catalog.Sum([]byte(served))]
		if kept != want {
			t.Errorf("that %s is kept is %t", served, kept)
		}
	}
}
