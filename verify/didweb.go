package verify

import (
	"context"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jws"
)

// didWebProfile takes a key from the DID document that the signer's domain serves.
type didWebProfile struct{}

func (didWebProfile) lookUp(ctx context.Context, c *check, p *party) {
	p.document, p.err = c.Resolver.Resolve(ctx, p.signer)
}

func (didWebProfile) authorize(c *check, k credentialKey, h *jws.Header) credential {
	if err := identity.CheckDID(k.signer); err != nil {
		return credential{Verdict: SignatureMalformed.from(err)}
	}
	algAllowed := h.Alg == jws.ES256 || h.Alg == jws.EdDSA && k.format == catalog.ARD
	switch {
	case h.Chain != nil:
		return refuse(SignatureMalformed, `the JWS header has "x5c", but a did:web key comes only from its DID document`)
	case !algAllowed:
		return refuse(SignatureMalformed, "the JWS header's alg is %s, which %s does not allow", h.Alg, k.format)
	case h.Kid == "":
		return refuse(SignatureMalformed, `the JWS header has no "kid"`)
	}

	p := c.parties[k.signer]
	if p.err != nil {
		return credential{Verdict: IdentityUnavailable.from(p.err)}
	}
	key, err := p.document.Key(h.Kid)
	if err != nil {
		return credential{Verdict: KeyNotAuthorized.from(err)}
	}
	return credential{Verdict: verified, key: key.Public, thumbprint: key.Thumbprint, document: p.document}
}
