package policy_test

import (
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

func TestAnAttestationUnderAFalseSignatureIsOnlyAClaim(t *testing.T) {
	w := newWorld(t)
	w.assessor.Key = testpub.NewKey(t)
	forged := w.assessor.SignRelease(aic, w.acme.Sign(aic, entry), report)
	d := w.decide(requiring("attestations: [type: SOC2-Type2]"), forged, policy.AttestationMissing)
	wantText(t, d.Message, "the one listed only claims to be from did:web:assessor.example")
}

// Where a lock holds no copy, the digest is all that stands in the way.
func TestALockedArtifactThatIsNoJSONIsHeldToItsDigest(t *testing.T) {
	w := newWorld(t)
	skill := w.serve("# Weather").Without("digest").SetText("type", "text/markdown")
	testpub.WantError(t, w.pin(skill), "")
	w.decide(anyEntry, skill, "")
	w.serve("# Other")
	wantText(t, w.decide(anyEntry, skill, policy.LockChanged).Message, "the artifact changed")
}

func TestALockWhoseCopyAndDigestWereEditedApart(t *testing.T) {
	for want, c := range map[string]struct {
		served value
		edit   func(approval value) value
	}{
		"copy of the artifact is missing": {card, func(a value) value { return a.Without("artifactCopy") }},
		"an artifact that cannot be compared": {"no JSON", func(a value) value {
			return a.SetText("artifact", string(catalog.Sum([]byte("no JSON"))))
		}},
	} {
		w := newWorld(t)
		bare := entry.Without("digest")
		testpub.WantError(t, w.pin(bare), "")
		file := value(w.lockFile())
		for approval := range file.Get("entries").Elements() {
			w.openLock(string(file.Set("entries", "["+c.edit(approval)+"]")))
		}
		w.serve(c.served)
		wantText(t, w.decide(anyEntry, bare, policy.LockChanged).Message, want)
	}
}

func TestALockThatCouldNotBeReadBackIsNotWritten(t *testing.T) {
	w := newWorld(t)
	w.approve(entry)
	defer func(was limit.Size) { limit.Lock = was }(limit.Lock)
	limit.Lock.Max = int64(len(w.lockFile())) - 1
	_, err := w.base.Lock.Marshal()
	testpub.WantError(t, err, "lock file size limit")
}

func TestADigestWithoutItsBytesIsNeitherApprovedNorAllowed(t *testing.T) {
	w := newWorld(t)
	skill := w.serve("# Weather").Without("digest").SetText("type", "text/markdown")
	listing := w.listing("acme.example", skill)
	listing.Candidates[0].Artifact.Content = nil
	testpub.WantError(t, w.record(noOptions, listing).Err, "bytes are not at hand")

	w.approve(skill)
	in := w.readArtifact(w.input(skill))
	in.Artifact.Content = nil
	wantText(t, w.parse(anyEntry).Decide(in).Message, "bytes are not at hand")
	in.Artifact.TooLarge = true
	if d := w.parse(anyEntry).Decide(in); !d.Allow {
		t.Errorf("an artifact that is too large to hold: %+v", d)
	}
}

func TestAPublishersFirstKeyIsAChange(t *testing.T) {
	w := newWorld(t)
	testpub.WantError(t, w.pin(entry), "")
	another := w.acme.Sign(aic, entry.SetText("identifier", "urn:air:acme.example:mcp:tides"))
	wantText(t, w.decide(anyEntry, another, policy.LockChanged).Message, "had no key when it was approved")
}
