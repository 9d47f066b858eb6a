package policy_test

import (
	"testing"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

func (w *world) wantOutage(text string, manifest value, reason policy.Reason, want bool) {
	w.Helper()
	if d := w.decide(text, manifest, reason); d.Outage != want {
		w.Errorf("%s\ngot %+v, want Outage to be %v", text, d, want)
	}
}

func TestOutageOfThePublishersIdentity(t *testing.T) {
	w := newWorld(t)
	down := w.unreachable("down.example")
	e := testpub.Entry("urn:air:down.example:a", "", remotes("https://down.example/")).Set("tags", `["a"]`)
	signed := down.Snapshot(testpub.Manifest(down.Sign(aic, e, report)))
	for text, want := range map[string]bool{
		anyEntry: true,
		requiring("signers: did:web:down.example, snapshot: true, logged: true, signedWithin: 1d, endpoints: publisher"): true,
		requiring(`attestations: [type: SOC2-Type2], cel: 'signer != "" && size(attestations) == 1'`):                    true,

		denying("match: {tags: a}"):                    false,
		denying("endpoints: down.example"):             false,
		matching("tags: b"):                            false,
		requiring("signers: spiffe://down.example/ci"): false,
		requiring("attestations: [type: ISO]"):         false,
		requiring(`cel: '!("a" in entry.tags)'`):       false,
	} {
		w.wantOutage(text, signed, policy.NotVerified, want)
	}
	w.wantOutage(requiring("snapshot: true"), down.Sign(aic, e), policy.NotVerified, false)
	w.wantOutage(anyEntry, e, policy.NotVerified, false)
	if n := w.server.Count(reportURL); n != 0 {
		t.Errorf("%d requests for an entry that is not authentic", n)
	}
}

func TestOutageOfOneOfThePublishersSigners(t *testing.T) {
	w := newWorld(t)
	down := w.unreachable("acme.example")
	both := down.Sign(aic, w.workload.SignRelease(aic, entry))
	w.wantOutage(anyEntry, both, policy.NotCovered, true)
	w.wantOutage(requiring("covers: release, signers: did:web:acme.example"), both, policy.SignerNotAllowed, true)
	w.wantOutage(requiring("signers: spiffe://acme.example/ci"), both, policy.NotCovered, false)
}

func TestOutageOfAnArtifact(t *testing.T) {
	w := newWorld(t)
	signed := w.acme.Sign(aic, entry)
	w.approve(entry)
	lock := w.base.Lock

	w.server.Handle(cardURL, failing)
	w.wantOutage(evilHosts, entry, policy.NotVerified, true)
	w.base.Lock = nil
	w.wantOutage(anyEntry, signed, policy.NotVerified, true)
	w.wantOutage(ownHosts, signed, policy.NotVerified, true)
	w.wantOutage(expression("has(artifact.a)"), signed, policy.NotVerified, true)

	w.server.Put(cardURL, "other")
	w.wantOutage(anyEntry, signed, policy.NotVerified, false)
	w.base.Lock = lock
	w.wantOutage(anyEntry, entry, policy.LockChanged, false)
}

func TestOutageOfAnAttestation(t *testing.T) {
	w := newWorld(t)
	own := w.acme.Sign(aic, entry, report)
	plain := w.acme.Sign(aic, entry)
	const audited = "attestations: [type: SOC2-Type2]"
	assessedBy := func(domain string) string {
		return requiring("attestations: [{type: SOC2-Type2, issuers: did:web:" + domain + "}]")
	}

	down := w.unreachable("down.example")
	w.wantOutage(assessedBy("down.example"), down.SignRelease(aic, plain, report), policy.AttestationMissing, true)
	w.wantOutage(assessedBy("down.example"), down.SignRelease(aic, plain), policy.AttestationMissing, false)
	w.wantOutage(assessedBy("down.example"), down.SignRelease(aic, plain, report.Without("digest")), policy.AttestationMissing, false)
	w.wantOutage(assessedBy("assessor.example"), down.SignRelease(aic, plain, report), policy.AttestationMissing, false)

	w.server.Put(reportURL, "forged")
	w.wantOutage(assessedBy("assessor.example"), w.assessor.SignRelease(aic, plain, report), policy.AttestationMissing, false)

	w.server.Handle(reportURL, failing)
	w.wantOutage(requiring(audited), own, policy.AttestationMissing, true)
	w.wantOutage(requiring(audited), plain, policy.AttestationMissing, false)
	w.wantOutage(expression("size(attestations) > 0"), own, policy.CELFalse, true)
	// An answer takes the place of an outage, even one that a later rule gives.
	w.wantOutage(requiring(audited)+"\n- require: {cel: 'size(attestations) > 1'}", own, policy.CELFalse, false)
}

func TestOutageOfAProofOrAChain(t *testing.T) {
	w := newWorld(t)
	plain := w.acme.Sign(aic, entry)
	signed := w.acme.Snapshot(testpub.Manifest(plain))
	w.base.ChainIntact, w.base.ChainBreak = false, "the root's key could not be fetched"
	for _, unavailable := range []bool{false, true} {
		w.base.ProofUnavailable, w.base.ChainUnavailable = unavailable, unavailable
		w.wantOutage(requiring("logged: true"), signed, policy.NotLogged, unavailable)
		w.wantOutage(requiring("snapshot: true"), signed, policy.SnapshotRequired, unavailable)
		w.wantOutage(requiring("snapshot: true"), plain, policy.SnapshotRequired, false)
	}
}
