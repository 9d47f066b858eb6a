package policy

import (
	"cmp"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/verify"
)

// A check holds one entry to one rule's requirements. Its require methods
// return nil if a requirement is met, and else a request or a denial.
type check struct {
	*evaluation
	rule *rule
	view *view // what the rule may read
	// enforced is false if the rule only warns, or is waived.
	enforced bool
	outcome  outcome
}

// require holds the entry to all that stands under a rule's `require`.
func (ev *evaluation) require(r *rule, enforced bool) outcome {
	c := &check{evaluation: ev, rule: r, view: ev.viewFor(r), enforced: enforced}
	c.outcome.add(c.requireSigner())
	c.outcome.add(c.requireCoverage())
	c.outcome.add(c.requireSnapshot())
	c.outcome.add(c.requireLogged())
	c.outcome.add(c.requireRecentSignature())
	for _, need := range r.attestations {
		c.outcome.add(c.requireAttestation(need))
	}
	c.outcome.add(c.requirePinnedTools())
	c.outcome.add(c.requireProvenance())
	c.outcome.add(c.requireEndpoints())
	c.outcome.add(c.requireExpression())
	return c.outcome
}

func (c *check) requireSigner() *Decision {
	if len(c.rule.signers) == 0 || c.signer() != "" {
		return nil
	}
	denial := c.deny(SignerNotAllowed, "it is not signed by %s", strings.Join(c.rule.signers, " or "))
	for _, s := range c.signatures {
		if s.Reason == verify.IdentityUnavailable && s.Role == verify.Publisher && c.rule.accepts(s.Signer) {
			denial.Outage = true
		}
	}
	return denial
}

func (c *check) requireCoverage() *Decision {
	if c.rule.release || c.view.whole {
		return nil
	}
	return c.notCovered(c.rule,
		"the signature covers the release but not the url and text; `covers: release` accepts that")
}

func (c *check) requireSnapshot() *Decision {
	if !c.rule.snapshot {
		return nil
	}
	var verified, unavailable bool
	for _, s := range c.snapshots() {
		if c.isPublisher(s.Signer) && c.rule.accepts(s.Signer) {
			verified = verified || s.Status == verify.Verified
			unavailable = unavailable || s.Reason == verify.IdentityUnavailable
		}
	}
	// A snapshot vouches for its own manifest. Only the chain shows that this is
	// the manifest which the resolved domain meant, and not an old or bare copy.
	if verified && c.ChainIntact {
		return nil
	}

	denial := c.deny(SnapshotRequired, "the manifest has no verified snapshot by the entry's publisher")
	if verified {
		denial.Message = "no unbroken chain leads to the entry from the domain's own signed root: " +
			cmp.Or(c.ChainBreak, "none was traced")
	}
	chainMayHold := c.ChainIntact || c.ChainUnavailable || c.presumed
	denial.Outage = (verified || unavailable) && chainMayHold
	return denial
}

func (c *check) requireLogged() *Decision {
	if !c.rule.logged || c.Logged {
		return nil
	}
	denial := c.deny(NotLogged, "no proof from a trusted log (%s) shows it logged under its publisher", option.Log)
	// A proof may count for a publisher only through its snapshot.
	denial.Outage = c.ProofUnavailable || c.signerUnavailable(c.rule)
	return denial
}

func (c *check) requireRecentSignature() *Decision {
	within := c.rule.signedWithin
	if within == 0 {
		return nil
	}
	var newest, newestUnavailable time.Time
	for _, s := range c.signatures {
		switch {
		case s.Role != verify.Publisher || !c.rule.accepts(s.Signer):
		case s.Status == verify.Verified:
			newest = latest(newest, s.IssuedAt)
		case s.Reason == verify.IdentityUnavailable:
			newestUnavailable = latest(newestUnavailable, s.IssuedAt)
		}
	}
	if end := newest.Add(within); c.Now.Before(end) {
		c.outcome.lapsesAt(end)
		if c.isDue(newest, end) {
			c.announce("its signature is too old for the rule %s from %s, unless it is renewed", c.rule.name, text.Time(end))
		}
		return nil
	}

	denial := c.deny(SignatureTooOld, "it was signed at %s, over %s ago", text.Time(newest), text.Duration(within))
	if newest.IsZero() {
		denial.Message = "it needs a signature from the last " + text.Duration(within) + ", and has none"
	}
	denial.Outage = c.Now.Before(newestUnavailable.Add(within))
	return denial
}

func (c *check) requirePinnedTools() *Decision {
	if !c.rule.toolsPinned || c.Lock.ToolsOf(c.claimed, c.Bare) != nil {
		return nil
	}
	// With no issuers, only the publisher's own attestation counts.
	d := c.requireAttestation(attestationNeed{typ: claims.ToolListType})
	if d != nil {
		d.Reason = ToolsNotPinned
		d.Message = "no lock holds its tool list, so " + d.Message
	}
	return d
}

// signer returns the identity under which the publisher signed, of those that
// the rule accepts, or "".
func (c *check) signer() string {
	for _, s := range c.signatures {
		holds := s.Status == verify.Verified || c.presumed && s.Reason == verify.IdentityUnavailable
		if holds && s.Role == verify.Publisher && c.rule.accepts(s.Signer) {
			return s.Signer
		}
	}
	return ""
}

func (ev *evaluation) isPublisher(signer string) bool {
	publisher := ev.claimed.Publisher()
	return publisher != "" && identity.Domain(signer) == publisher
}

func (c *check) deny(reason Reason, format string, args ...any) *Decision {
	return c.rule.deny(reason, format, args...)
}
