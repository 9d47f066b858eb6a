package verify

import (
	"crypto"
	"sync"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jws"
)

// A credential is the key that a JWS header selects, once the signer's
// identity has been found to authorize it.
type credential struct {
	Verdict
	header     *jws.Header
	key        crypto.PublicKey
	thumbprint string
	document   *didweb.Document // that lists the key, for a did:web signer
	until      time.Time        // when the key's certificate lapses, if that matters
}

func refuse(reason Reason, format string, args ...any) credential {
	return credential{Verdict: reason.because(format, args...)}
}

// A credentialKey is all that a credential depends on within one check.
type credentialKey struct {
	format                     catalog.Format
	profile, signer, protected string
	// logged says that Source.LoggedAt counts for what is signed.
	logged bool
}

// credential returns the key for s, and the bytes of its signature. publisher
// is the domain whose entry or manifest is signed.
func (c *check) credential(s *claims.Signature, format catalog.Format, publisher string) (credential, []byte) {
	switch {
	case s.Err != nil:
		return credential{Verdict: SignatureMalformed.from(s.Err)}, nil
	case s.Profile == "":
		return refuse(ProfileUnsupported, "the identity %q is neither a did:web nor a SPIFFE ID", s.Signer), nil
	case profiles[s.Profile] == nil:
		return refuse(ProfileUnsupported, "the signature profile %q is not supported", s.Profile), nil
	}
	protected, signature, err := jws.Split(s.JWS)
	if err != nil {
		return credential{Verdict: SignatureMalformed.from(err)}, nil
	}

	// Thousands of entries share one header, so each is judged once.
	k := credentialKey{format, s.Profile, s.Signer, protected, c.isLoggedFor(publisher)}
	get, ok := c.credentials.Load(k)
	if !ok {
		get, _ = c.credentials.LoadOrStore(k, sync.OnceValue(func() credential { return c.authorize(k) }))
	}
	return get.(func() credential)(), signature
}

// isLoggedFor reports whether the log's time counts for a publisher. Where no
// host is known at all, the caller's word for that time is all there is.
func (c *check) isLoggedFor(publisher string) bool {
	return !c.source.LoggedAt.IsZero() && (c.source.LoggedUnder == "" || c.source.LoggedUnder == publisher)
}

func (c *check) authorize(k credentialKey) credential {
	h, err := jws.ParseHeader(k.protected)
	if err != nil {
		return credential{Verdict: SignatureMalformed.from(err)}
	}
	// The typ keeps a signature of one format from being read as another's.
	if want := claims.Typ(k.format); h.Typ != want {
		return refuse(SignatureMalformed, "the JWS header's typ is %q, where %s has %q", h.Typ, k.format, want)
	}
	if h.Unencoded && k.format != catalog.ARD {
		return refuse(SignatureMalformed, `the JWS header has "b64", which %s does not allow`, k.format)
	}
	cred := profiles[k.profile].authorize(c, k, h)
	cred.header = h
	return cred
}
