package sign

import (
	"cmp"
	"crypto"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/jws"
	"github.com/ardsign/ardsign/internal/format/payload"
)

// clockSkew is how far ahead of a verifier's clock a signer's may be.
const clockSkew = time.Minute

// snapshotTime has milliseconds, since two releases may fall within one second.
const snapshotTime = "2006-01-02T15:04:05.000Z"

// seal signs a trust manifest, unless the signature that it has is one to keep.
// signedBytes returns what the format signs of it.
func (s *signer) seal(f catalog.Format, v jsondoc.Value, signedBytes payloadFunc) (jsondoc.Value, error) {
	if s.keeps(f, signatureOf(f, v), v, signedBytes) {
		return v, nil
	}
	return s.sign(f, v, s.now.Truncate(time.Second), signedBytes)
}

// keeps reports whether old is this key's fresh signature over v, and counts it if so.
func (s *signer) keeps(f catalog.Format, old *claims.Signature, v jsondoc.Value, signedBytes payloadFunc) bool {
	if s.force || !s.isFresh(old) {
		return false
	}
	signed, err := signedBytes(v)
	if err != nil || !s.formats[f].Made(old.JWS, signed) {
		return false
	}
	s.kept.Add(1)
	return true
}

// sign gives a trust manifest or a shell a new signature.
func (s *signer) sign(
	f catalog.Format, v jsondoc.Value, issued time.Time, signedBytes payloadFunc,
) (jsondoc.Value, error) {
	layout := time.RFC3339
	if f == catalog.Snapshot {
		layout = snapshotTime
	}
	issuedAt := jsondoc.String(issued.Format(layout))
	expiresAt := jsondoc.String(issued.Add(s.life).Format(time.RFC3339))

	var dated, object jsondoc.Value
	if f == catalog.ARD {
		dated = v.Set("issuedAt", issuedAt).Set("expiresAt", expiresAt)
	} else {
		object = `{"signer":` + jsondoc.String(s.id) + `,"profile":` + jsondoc.String(s.profile.Name()) +
			`,"issuedAt":` + issuedAt + `,"expiresAt":` + expiresAt + `}`
		dated = v.Set("signature", object)
	}
	signed, err := signedBytes(dated)
	if err != nil {
		return "", err
	}
	signature, err := s.formats[f].Sign(signed)
	if err != nil {
		return "", err
	}
	s.made.Add(1)

	if f == catalog.ARD {
		return dated.Set("signature", jsondoc.String(signature)), nil
	}
	return v.Set("signature", object.Set("jws", jsondoc.String(signature))), nil
}

// isFresh reports whether old names the signer and has over half its life left.
func (s *signer) isFresh(old *claims.Signature) bool {
	if old == nil || old.Err != nil || old.Signer != s.id || old.Profile != s.profile.Name() {
		return false
	}
	if old.IssuedAt.After(s.now.Add(clockSkew)) {
		return false
	}
	life := old.ExpiresAt.Sub(old.IssuedAt).Abs()
	return old.ExpiresAt.Sub(s.now) > life/2
}

// A condition says whether a trust manifest is as it was signed. It tells an
// edit from its original, and is no reason to trust either.
type condition int

const (
	unknown condition = iota // it is unsigned, or its key is not at hand
	intact
	edited
)

func (s *signer) conditionOf(t claims.TrustManifest) condition {
	if !isSigned(t) {
		return unknown
	}
	j, err := jws.Parse(t.Signature.JWS)
	if err != nil {
		return unknown
	}
	public := s.keyFor(j.Header)
	if public == nil {
		return unknown
	}
	signed, err := t.SignedBytes()
	if err != nil || j.Verify(signed, public) != nil {
		return edited
	}
	return intact
}

// keyFor returns the key that h names, or nil. It may be one that signed before a rotation.
func (s *signer) keyFor(h *jws.Header) crypto.PublicKey {
	switch {
	case len(h.Chain) > 0:
		return h.Chain[0].PublicKey
	case h.Kid == s.kid:
		return s.public
	case s.document != nil:
		if key, err := s.document.Key(h.Kid); err == nil {
			return key.Public
		}
	}
	return nil
}

func signatureOf(f catalog.Format, v jsondoc.Value) *claims.Signature {
	if f == catalog.ARD {
		return claims.Read(f, v).Signature
	}
	return claims.ReadSignature(v.Get("signature"))
}

// A payloadFunc returns the bytes that are signed for a value.
type payloadFunc func(jsondoc.Value) ([]byte, error)

// snapshotPayload returns [payload.Object] for a shell, as if it held entries.
// JCS treats each element of an array alone, so that all cores can work on them.
func snapshotPayload(entries []jsondoc.Value) (payloadFunc, error) {
	canonical := make([]jsondoc.Value, len(entries))
	errs := make([]error, len(entries))
	parallel.Each(len(entries), parallel.CPU(), func(i int) {
		data, err := entries[i].Canonical()
		canonical[i], errs[i] = jsondoc.Value(data), err
	})
	return func(shell jsondoc.Value) ([]byte, error) {
		data, err := payload.Object(shell)
		return withEntries(jsondoc.Value(data), canonical), err
	}, cmp.Or(errs...)
}
