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
	_, err := sign.AttestEach(t.Context(), testpub.Parse(t, m), nil, sign.AttestOptions{Type: "SOC2", URI: "data:,report"})
	testpub.WantError(t, err, "do not have one publisher")
}
