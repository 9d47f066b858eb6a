package verify

import (
	"sync"

	"github.com/ardsign/ardsign/internal/base/lapse"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/statement"
)

// An attached is an assessor's statement in a manifest. Every entry of a
// publisher may repeat it, so it is read and verified once.
type attached struct {
	*statement.Signed
	signature func() Signature
}

// listStatements fills c.statements with those that publishers attach, and lists their issuers as parties.
func (c *check) listStatements(r *Result) {
	c.statements = map[string]*attached{}
	for _, e := range r.entries {
		for _, t := range e.claims {
			uris := statement.URIsIn(t)
			if len(uris) == 0 || !identity.Aligned(t.Party, e.claimed.Publisher()) {
				continue
			}
			for _, uri := range uris {
				c.addStatement(uri, r.signers)
			}
		}
	}
}

func (c *check) addStatement(uri string, budget *signerBudget) {
	if _, isRead := c.statements[uri]; isRead {
		return
	}
	signed := statement.Attached(uri)
	if signed == nil {
		c.statements[uri] = nil
		return
	}
	c.addParty(signed.Signature, budget)
	c.statements[uri] = &attached{signed, sync.OnceValue(func() Signature { return c.statementSignature(signed) })}
}

// statementSignature judges a statement by the rules of any other did:web signature.
func (c *check) statementSignature(signed *statement.Signed) Signature {
	payload := func() ([]byte, error) { return signed.Payload, nil }
	s := c.signature(signed.Signature, "", nil, attempt{claims.Statement, payload})
	s.Role = Contributor
	return s
}

// vouch makes a the word of the statement that it attaches, and returns the verdict on that
// word. carrier is the verdict on the publisher's trust manifest that lists a.
func (st *attached) vouch(a *Attestation, publisher string, carrier *Signature) *Signature {
	a.AttachedBy, a.Digest, a.URI, a.size = carrier.Signer, st.Digest, "", ""
	a.ValidUntil = lapse.Earliest(a.ValidUntil, st.ValidUntil)

	s := st.signature()
	if s.Reason == Expired {
		s.Verdict = verified // it is authentic, and ValidUntil now says that it is over
	}
	switch {
	case s.Status == Invalid:
	case st.Subject != identity.DIDPrefix+publisher:
		s.Verdict = SubjectMismatch.because("it is about %s, and not about %s", st.Subject, publisher)
	case st.Type != a.Type:
		s.Verdict = SubjectMismatch.because("it is about a report of the type %q", st.Type)
	case !carrier.ok():
		s.Verdict = carrier.Verdict
	}
	return &s
}
