package sign_test

import (
	"testing"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign"
)

func TestAnInlineCardThatIsNoCard(t *testing.T) {
	m := testpub.Manifest(testpub.Entry("urn:air:acme.example:a", "", `"see the website"`))
	newWorld(t).refuse(m, sign.Options{}, problem.Refused, `put the card itself in "data"`)
}

func TestAttestingForTwoPublishersNeedsAnIssuer(t *testing.T) {
	m := testpub.Manifest(testpub.Entry("urn:air:acme.example:a", "", "{}"), testpub.Entry("urn:air:atlas.example:b", "", "{}"))
	_, err := sign.Attest(t.Context(), testpub.Parse(t, m), sign.AttestOptions{All: true, Type: "SOC2", URI: "data:,report"})
	testpub.WantError(t, err, "do not have one publisher")
}

func TestAnAttestationNamesItsEntriesInOneWay(t *testing.T) {
	const id = "urn:air:acme.example:a"
	m := testpub.Parse(t, `{"entries":[{"identifier":"`+id+`","type":"text/plain","data":"a"}]}`)
	for want, o := range map[string]sign.AttestOptions{
		"needs an entry": {},
		"not both":       {All: true, Entry: id},
		"":               {Entry: id, Entries: []string{id}},
	} {
		o.Type, o.URI = "SOC2", "data:,report"
		_, err := sign.Attest(t.Context(), m, o)
		testpub.WantError(t, err, want)
	}
}
