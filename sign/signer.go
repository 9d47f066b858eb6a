package sign

import (
	"context"
	"crypto"
	"crypto/x509"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jws"
)

// A signer is a key with the identity that it signs for.
type signer struct {
	id, domain string
	profile    identity.Profile
	kid        string
	public     crypto.PublicKey
	formats    map[catalog.Format]*jws.Signer
	document   *didweb.Document // nil if there is none to be had
	now        time.Time
	life       time.Duration
	force      bool
	made, kept atomic.Int64
}

func newSigner(ctx context.Context, o Options, n *notes) (s *signer, err error) {
	s = &signer{now: o.Now().UTC(), life: o.Expires, force: o.Force, formats: map[catalog.Format]*jws.Signer{}}
	var header jws.Header
	switch {
	case o.Key == nil:
		return nil, problem.BadInput.Errorf("there is no key to sign with")
	case (o.DID == "") == (len(o.Chain) == 0):
		return nil, problem.BadInput.Errorf("the signer needs either a DID or an SVID").
			WithHint("give one of %s did:web:DOMAIN and %s FILE", option.DID, option.Chain)
	case o.DID != "":
		s.id = o.DID
		header.Kid, err = s.findKid(ctx, o, n)
	default:
		header.Chain = o.Chain
		s.id, err = checkSVID(o.Chain[0], o.Key.Public(), s.now, n)
	}
	if err != nil {
		return nil, err
	}
	s.domain = identity.Domain(s.id)
	s.profile = identity.ProfileOf(s.id)
	s.kid = header.Kid
	s.public = o.Key.Public()
	for _, f := range slices.Concat(allFormats, []catalog.Format{claims.Statement}) {
		header.Typ = claims.Typ(f)
		s.formats[f], err = jws.NewSigner(o.Key, header)
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// findKid returns the id under which the DID document authorizes the key.
func (s *signer) findKid(ctx context.Context, o Options, n *notes) (string, error) {
	public := o.Key.Public()
	if err := jws.RequireP256(public); err != nil {
		return "", err
	}
	thumbprint, err := jws.Thumbprint(public)
	if err != nil {
		return "", err
	}
	doc, err := o.Resolver.Resolve(ctx, o.DID)
	if err != nil {
		if problem.KindOf(err) != problem.Unavailable || ctx.Err() != nil {
			return "", err
		}
		n.warnf("the DID document could not be checked (%v); it must list this key as %s#%s", err, o.DID, thumbprint)
		return o.DID + "#" + thumbprint, nil
	}
	s.document = doc
	key, ok := doc.Find(public)
	if !ok {
		return "", problem.Refused.
			Errorf("the DID document of %s does not authorize this key, whose thumbprint is %s", o.DID, thumbprint).
			WithHint("sign with a key in its assertionMethod, or publish this one with ardsign did add")
	}
	return key.ID, nil
}

// checkSVID returns the SPIFFE ID of a leaf that a verifier could accept.
func checkSVID(leaf *x509.Certificate, public crypto.PublicKey, now time.Time, n *notes) (string, error) {
	if len(leaf.URIs) != 1 || !identity.IsSPIFFEPattern(leaf.URIs[0].String()) || leaf.IsCA {
		return "", problem.BadInput.Errorf("the first certificate is not an X.509-SVID").
			WithHint("the leaf comes first, with one URI of the form spiffe://DOMAIN/PATH")
	}
	id := leaf.URIs[0].String()
	certified, ok := leaf.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
	alg, err := jws.Algorithm(public)
	switch {
	case !ok || !certified.Equal(public):
		return "", problem.BadInput.Errorf("the SVID of %s is for another key", id).
			WithHint("give the key that was issued with it")
	case err != nil || alg == jws.EdDSA:
		return "", problem.BadInput.Errorf("the SVID's key is %s", jws.KeyName(public)).
			WithHint("use P-256, P-384, or RSA of 2048 bits or more")
	case leaf.KeyUsage&x509.KeyUsageDigitalSignature == 0:
		return "", problem.BadInput.Errorf("the SVID of %s lacks the key usage digitalSignature", id)
	case now.After(leaf.NotAfter):
		return "", problem.Refused.Errorf("the SVID of %s expired at %s", id, text.Time(leaf.NotAfter)).
			WithHint("fetch a new one")
	case now.Add(clockSkew).Before(leaf.NotBefore):
		return "", problem.Refused.Errorf("the SVID of %s is not valid until %s", id, text.Time(leaf.NotBefore)).
			WithHint("check this machine's clock")
	}
	n.warnf("the SVID expires at %s. From then on these signatures verify only with a log proof, "+
		"which ardsign release and ardsign log append make; "+
		"verifiers also need a long-lived root, or to retain today's bundle",
		text.Time(leaf.NotAfter))
	return id, nil
}
