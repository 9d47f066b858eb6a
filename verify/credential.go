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
	until      time.Time // when the key's certificate lapses, if that matters
}

// A credentialKey is all that a credential depends on within one check.
type credentialKey struct {
	format                     catalog.Format
	profile, signer, protected string
}

// credential returns the key for s, and the bytes of its signature.
func (c *check) credential(s *claims.Signature, format catalog.Format) (credential, []byte) {
	if s.Err != nil {
		return credential{Verdict: SignatureMalformed.from(s.Err)}, nil
	}
	if s.Profile != claims.ProfileDIDWeb && s.Profile != claims.ProfileSPIFFE {
		if s.Profile == "" {
			return credential{Verdict: ProfileUnsupported.because("the identity %q is neither a did:web nor a SPIFFE ID", s.Signer)}, nil
		}
		return credential{Verdict: ProfileUnsupported.because("the signature profile %q is not supported", s.Profile)}, nil
	}
	protected, signature, err := jws.Split(s.JWS)
	if err != nil {
		return credential{Verdict: SignatureMalformed.from(err)}, nil
	}
	k := credentialKey{format, s.Profile, s.Signer, protected}
	get, ok := c.credentials.Load(k)
	if !ok {
		get, _ = c.credentials.LoadOrStore(k, sync.OnceValue(func() credential { return c.authorize(k) }))
	}
	return get.(func() credential)(), signature
}

func (c *check) authorize(k credentialKey) (cred credential) {
	h, err := jws.ParseHeader(k.protected)
	switch {
	case err != nil:
		cred.Verdict = SignatureMalformed.from(err)
	case h.Typ != claims.Typ(k.format):
		cred.Verdict = SignatureMalformed.because("the JWS header's typ is %q, where %s has %q", h.Typ, k.format, claims.Typ(k.format))
	case h.Unencoded && k.format != catalog.ARD:
		cred.Verdict = SignatureMalformed.because(`the JWS header has "b64", which %s does not allow`, k.format)
	case k.profile == claims.ProfileSPIFFE:
		cred = c.authorizeSVID(k.signer, h)
	default:
		cred = c.authorizeDID(k, h)
	}
	cred.header = h
	return cred
}

func (c *check) authorizeDID(k credentialKey, h *jws.Header) credential {
	_, err := didweb.Domain(k.signer)
	switch {
	case err != nil:
		return credential{Verdict: SignatureMalformed.from(err)}
	case h.Chain != nil:
		return credential{Verdict: SignatureMalformed.because(`the JWS header has "x5c", but a did:web key comes only from its DID document`)}
	case h.Alg != jws.ES256 && (h.Alg != jws.EdDSA || k.format != catalog.ARD):
		return credential{Verdict: SignatureMalformed.because("the JWS header's alg is %s, which %s does not allow", h.Alg, k.format)}
	case h.Kid == "":
		return credential{Verdict: SignatureMalformed.because(`the JWS header has no "kid"`)}
	}
	p := c.parties[k.signer]
	if p.err != nil {
		return credential{Verdict: IdentityUnavailable.from(p.err)}
	}
	key, err := p.document.Key(h.Kid)
	if err != nil {
		return credential{Verdict: KeyNotAuthorized.from(err)}
	}
	return credential{Verdict: verified, key: key.Public, thumbprint: key.Thumbprint}
}
