package verify

import (
	"crypto"
	"errors"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jws"
)

// skew is how far ahead of our clock a signer's may be.
const skew = time.Minute

// A Role says in what capacity a party signs an entry.
type Role string

const (
	// Publisher is the party that the identifier names.
	Publisher Role = "publisher"
	// Contributor is anyone else. Its claims never make an entry verified.
	Contributor Role = "contributor"
)

// Coverage says how much of an entry is signed.
type Coverage string

const (
	// CoversEntry is every member but the trust manifests.
	CoversEntry Coverage = "entry"
	// CoversRelease is the identifier, type, version and artifact. Whoever
	// serves the manifest may have changed the url and any text.
	CoversRelease Coverage = "release"
)

// A Signature is the verdict on one trust manifest, or on a snapshot. Unless
// it is verified, its other fields are only what the manifest claims.
type Signature struct {
	Format catalog.Format `json:"format"`
	Signer string         `json:"signer,omitempty"`
	// Role is empty for a snapshot.
	Role Role `json:"role,omitempty"`
	Verdict
	// Key is the RFC 7638 thumbprint of a did:web signer's key.
	Key      string    `json:"-"`
	IssuedAt time.Time `json:"-"`
	// ExpiresAt is when this verdict lapses: at the signature's expiry or, if
	// no log vouches for it, its SVID's. It is zero if there is no such time.
	ExpiresAt time.Time `json:"-"`

	covers   Coverage
	signsURL bool
	bySVID   bool // ExpiresAt is the SVID's
	document *didweb.Document
	// matchedKey is the key under which the JWS matches its bytes, or nil.
	matchedKey crypto.PublicKey
	// isBound says that the subject, and any digest of the whole entry, are the entry's.
	isBound bool
}

// An attempt is one reading of what a JWS signs.
type attempt struct {
	format      catalog.Format
	signedBytes func() ([]byte, error)
}

// signature checks that s, which is about something of publisher's, is
// authentic and current. The result has the format of the first attempt that holds.
// earlier is nil, or a verdict on the same signature over the same bytes.
func (c *check) signature(s *claims.Signature, publisher string, earlier *Signature, attempts ...attempt) Signature {
	result := Signature{Format: attempts[0].format, Signer: s.Signer, IssuedAt: s.IssuedAt, ExpiresAt: s.ExpiresAt}
	cred, signature := c.credential(s, result.Format, publisher)
	if !cred.ok() {
		result.Verdict = cred.Verdict
		return result
	}
	result.Key, result.document = cred.thumbprint, cred.document
	if !cred.until.IsZero() && (s.ExpiresAt.IsZero() || cred.until.Before(s.ExpiresAt)) {
		result.ExpiresAt, result.bySVID = cred.until, true
	}
	if earlier.matchedUnder(cred.key) {
		result.Format, result.matchedKey, result.isBound = earlier.Format, cred.key, earlier.isBound
		result.Verdict = c.current(s)
		return result
	}
	for i, a := range attempts {
		verdict := a.try(&jws.JWS{Header: cred.header, Signature: signature}, cred)
		if verdict.ok() {
			result.Format, result.matchedKey, result.Verdict = a.format, cred.key, c.current(s)
			break
		}
		if i == 0 {
			result.Verdict = verdict
		}
	}
	return result
}

func (a attempt) try(signature *jws.JWS, cred credential) Verdict {
	signed, err := a.signedBytes()
	if err != nil {
		return SignatureMalformed.from(err)
	}
	err = signature.Verify(signed, cred.key)
	if errors.Is(err, jws.ErrMismatch) {
		return SignatureInvalid.because("%v: it was changed after signing, or signed with another key", err)
	}
	if err != nil {
		return SignatureInvalid.from(err)
	}
	return verified
}

func (c *check) current(s *claims.Signature) Verdict {
	switch {
	case s.IssuedAt.After(c.now.Add(skew)):
		return NotYetValid.because("the signature is dated %s, which is in the future; this machine's clock says %s",
			text.Time(s.IssuedAt), text.Time(c.now))
	case !s.ExpiresAt.IsZero() && !c.now.Before(s.ExpiresAt):
		return Expired.because("the signature expired at %s; its signer must sign again", text.Time(s.ExpiresAt))
	}
	return verified
}

// lasts applies ValidFor. It is the last check, so that asking for more never
// hides what a current signature shows.
func (c *check) lasts(s Signature) Verdict {
	if c.ValidFor == 0 || s.ExpiresAt.IsZero() || c.now.Add(c.ValidFor).Before(s.ExpiresAt) {
		return verified
	}
	at, within := text.Time(s.ExpiresAt), text.Duration(c.ValidFor)
	if s.bySVID {
		return SVIDExpired.because("the SVID expires at %s, within %s, and no log proof vouches for it", at, within)
	}
	return Expired.because("the signature expires at %s, within %s; its publisher renews it with ardsign release %s",
		at, within, option.Force)
}
