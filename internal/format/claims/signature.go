package claims

import (
	"fmt"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// Statement is the format of an assessor's statement, which lies in no trust manifest of its own.
const Statement catalog.Format = "statement"

// Typ returns the "typ" that a format demands of its JWS header, or "" if it allows none.
func Typ(f catalog.Format) string {
	switch f {
	case catalog.AICatalog:
		return "ai-catalog-trust-manifest+jws"
	case catalog.Snapshot:
		return "ai-catalog+jws"
	case Statement:
		return "vc+jwt"
	default:
		return ""
	}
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
	s.Err = s.readTimes(issuedAt, expiresAt)
	if s.Signer == "" || s.Profile == "" || s.JWS == "" {
		const want = `an object with the strings "signer", "profile" and "jws"`
		s.Err = fmt.Errorf(`"signature" is %s, and must be %s`, v.Kind(), want)
	}
	return s
}

func readString(signature, signer, issuedAt, expiresAt jsondoc.Value) *Signature {
	s := &Signature{Signer: signer.Text(), JWS: signature.Text()}
	s.Profile = identity.ProfileOf(s.Signer).Name()
	switch {
	case s.JWS == "":
		s.Err = fmt.Errorf(`"signature" is %s, and must be a JWS in a string`, signature.Kind())
	case s.Signer == "":
		s.Err = fmt.Errorf(`"identity" is %s, and must name the signer`, signer.Kind())
	}
	timesErr := s.readTimes(issuedAt, expiresAt)
	if s.Err == nil {
		s.Err = timesErr
	}
	return s
}

func (s *Signature) readTimes(issuedAt, expiresAt jsondoc.Value) error {
	var err error
	s.IssuedAt, err = ParseTime(issuedAt.Text())
	if err != nil {
		return fmt.Errorf("issuedAt: %w", err)
	}
	if expiresAt == "" {
		return nil
	}
	s.ExpiresAt, err = ParseTime(expiresAt.Text())
	if err != nil {
		return fmt.Errorf("expiresAt: %w", err)
	}
	// The zero time would read as "never expires".
	if !s.ExpiresAt.After(s.IssuedAt) || s.ExpiresAt.IsZero() {
		return fmt.Errorf("expiresAt %s is not after issuedAt %s", expiresAt.Text(), issuedAt.Text())
	}
	return nil
}
