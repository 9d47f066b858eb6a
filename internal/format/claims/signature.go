package claims

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// The profiles, which say how a signer is authenticated. ProfileSPIFFE is a
// name and is never fetched.
const (
	ProfileDIDWeb = "did-web-v1"
	ProfileSPIFFE = "https://github.com/ardsign/ardsign/profiles/spiffe-x509-v1"
)

// Typ returns the "typ" that a format demands of its JWS header, or "" if it allows none.
func Typ(f catalog.Format) string {
	switch f {
	case catalog.AICatalog:
		return "ai-catalog-trust-manifest+jws"
	case catalog.Snapshot:
		return "ai-catalog+jws"
	default:
		return ""
	}
}

// Profile returns the profile that fits a signer, or "" if none does.
func Profile(signer string) string {
	switch {
	case identity.IsSPIFFE(signer):
		return ProfileSPIFFE
	case strings.HasPrefix(signer, identity.DIDPrefix):
		return ProfileDIDWeb
	}
	return ""
}

// A Signature is a JWS with the signer and times that it is stored with.
type Signature struct {
	Signer    string
	Profile   string // for a string signature, the one that fits its signer
	JWS       string
	IssuedAt  time.Time
	ExpiresAt time.Time // zero if it never expires
	// Err says why the signature is malformed.
	Err error
}

// Snapshot returns the root signature of m, or nil if it has none.
func Snapshot(m *catalog.Manifest) *Signature { return ReadSignature(jsondoc.Value(m.Signature())) }

// ReadSignature reads a signature object. It returns nil for an absent value.
func ReadSignature(v jsondoc.Value) *Signature {
	if v == "" {
		return nil
	}
	s := &Signature{}
	var issuedAt, expiresAt jsondoc.Value
	for name, v := range v.Members() {
		switch name {
		case "signer":
			s.Signer = v.Text()
		case "profile":
			s.Profile = v.Text()
		case "jws":
			s.JWS = v.Text()
		case "issuedAt":
			issuedAt = v
		case "expiresAt":
			expiresAt = v
		}
	}
	if s.Err = s.readTimes(issuedAt, expiresAt); s.Signer == "" || s.Profile == "" || s.JWS == "" {
		s.Err = fmt.Errorf(`"signature" is %s, and must be an object with the strings "signer", "profile" and "jws"`, v.Kind())
	}
	return s
}

func readString(signature, signer, issuedAt, expiresAt jsondoc.Value) *Signature {
	s := &Signature{Signer: signer.Text(), Profile: Profile(signer.Text()), JWS: signature.Text()}
	switch s.Err = s.readTimes(issuedAt, expiresAt); {
	case s.JWS == "":
		s.Err = fmt.Errorf(`"signature" is %s, and must be a JWS in a string`, signature.Kind())
	case s.Signer == "":
		s.Err = fmt.Errorf(`"identity" is %s, and must name the signer`, signer.Kind())
	}
	return s
}

func (s *Signature) readTimes(issuedAt, expiresAt jsondoc.Value) (err error) {
	if s.IssuedAt, err = ParseTime(issuedAt.Text()); err != nil {
		return fmt.Errorf("issuedAt: %w", err)
	}
	if expiresAt == "" {
		return nil
	}
	if s.ExpiresAt, err = ParseTime(expiresAt.Text()); err != nil {
		return fmt.Errorf("expiresAt: %w", err)
	}
	if !s.ExpiresAt.After(s.IssuedAt) || s.ExpiresAt.IsZero() {
		return fmt.Errorf("expiresAt %s is not after issuedAt %s", expiresAt.Text(), issuedAt.Text())
	}
	return nil
}

var rfc3339 = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`)

// ParseTime reads an RFC 3339 instant. [time.Parse] alone also takes forms
// that the RFC does not.
func ParseTime(s string) (time.Time, error) {
	upper := strings.ToUpper(s)
	t, err := time.Parse(time.RFC3339, upper)
	plain := len(upper) == len("2006-01-02T15:04:05Z")
	if err != nil || !plain && !rfc3339.MatchString(upper) {
		return time.Time{}, fmt.Errorf("%q is not an RFC 3339 time such as 2026-12-25T10:00:00Z", s)
	}
	return t, nil
}
