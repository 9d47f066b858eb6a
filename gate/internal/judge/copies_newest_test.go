package judge_test

import (
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestACopyRevivesNoAttestationThatItsIssuerDropped(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [require: {attestations: [type: SOC2]}]")
	earlier := *w.acme
	earlier.IssuedAt = w.acme.IssuedAt.Add(-time.Hour)
	old := earlier.Sign(aic, leaf("acme.example:a"), testpub.Attestation("SOC2", "data:,report", "report"))
	w.server.Put("https://atlas.example/.well-known/ard.json", string(testpub.Manifest(old)))
	w.server.Put(rootURL, string(testpub.Manifest(old)))
	w.want(w.run("atlas.example"), "a verified allow")

	w.server.Put(rootURL, string(testpub.Manifest(w.acme.Sign(aic, leaf("acme.example:a")))))
	w.want(w.run("atlas.example"), "a not_published deny")
}
