// Package statement reads and writes an assessor's statement about a publisher.
// Nothing here is verified.
//
// A statement is a Verifiable Credential 2.0, secured as a compact JWS of type
// vc+jwt. Its payload is:
//
//	{
//	  "@context": ["https://www.w3.org/ns/credentials/v2", "https://www.w3.org/ns/credentials/undefined-terms/v2"],
//	  "type": ["VerifiableCredential", "AssessmentCredential"],
//	  "issuer": "did:web:assessor.example",
//	  "validFrom": "2026-07-01T09:00:00Z",
//	  "validUntil": "2027-06-30T23:59:59Z",
//	  "credentialSubject": {"id": "did:web:acme.example", "report": {"type": "SOC2-Type2", "digest": "sha256:…"}},
//	  "iss": "did:web:assessor.example", "sub": "did:web:acme.example", "iat": 1782896400, "exp": 1814399999
//	}
//
// The last four repeat the others, so that a JWT library checks the same things.
package statement

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vincent-petithory/dataurl"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/jws"
)

// MediaType is that of a statement, and of the data: URI that attaches one.
const MediaType = "application/vc+jwt"

// MaxLife is the longest that a statement may last: a year, and time for the next audit to finish.
const MaxLife = 400 * 24 * time.Hour

const (
	baseContext    = "https://www.w3.org/ns/credentials/v2"
	termsContext   = "https://www.w3.org/ns/credentials/undefined-terms/v2"
	baseType       = "VerifiableCredential"
	credentialType = "AssessmentCredential"
)

// A Statement says that its issuer has made a report about a publisher.
type Statement struct {
	// Issuer and Subject are DIDs.
	Issuer, Subject string
	// Type and Digest are the report's.
	Type                  string
	Digest                catalog.Digest
	ValidFrom, ValidUntil time.Time
}

// Check says why s is no statement that can count, or returns nil.
func (s Statement) Check() error {
	if err := identity.CheckDID(s.Issuer); err != nil {
		return fmt.Errorf("its issuer: %w", err)
	}
	if err := identity.CheckDID(s.Subject); err != nil {
		return fmt.Errorf("its subject: %w", err)
	}
	if _, err := catalog.ParseDigest(string(s.Digest)); err != nil {
		return fmt.Errorf("its report's digest: %w", err)
	}
	switch {
	case s.Type == "":
		return errors.New("its report has no type")
	case claims.DescribesArtifact(s.Type):
		return fmt.Errorf("the type %q describes one artifact, and a statement is about a publisher", s.Type)
	case !s.ValidUntil.After(s.ValidFrom):
		return fmt.Errorf("it ends at %s, which is not after its start", text.Time(s.ValidUntil))
	case s.ValidUntil.Sub(s.ValidFrom) > MaxLife:
		return fmt.Errorf("it lasts until %s, which is over the limit of 400 days", text.Time(s.ValidUntil))
	}
	return nil
}

// Sign returns s as a compact JWS. The signer's header has the typ of [claims.Statement].
func (s Statement) Sign(signer *jws.Signer) (string, error) {
	report := jsondoc.Absent.SetText("type", s.Type).SetText("digest", string(s.Digest))
	payload := jsondoc.Absent.
		Set("@context", jsondoc.Array(jsondoc.String(baseContext), jsondoc.String(termsContext))).
		Set("type", jsondoc.Array(jsondoc.String(baseType), jsondoc.String(credentialType))).
		SetText("issuer", s.Issuer).
		SetText("validFrom", text.Time(s.ValidFrom)).
		SetText("validUntil", text.Time(s.ValidUntil)).
		Set("credentialSubject", jsondoc.Absent.SetText("id", s.Subject).Set("report", report)).
		SetText("iss", s.Issuer).
		SetText("sub", s.Subject).
		Set("iat", jsondoc.Int(s.ValidFrom.Unix())).
		Set("exp", jsondoc.Int(s.ValidUntil.Unix()))
	detached, err := signer.Sign([]byte(payload))
	if err != nil {
		return "", err
	}
	encoded := base64.RawURLEncoding.EncodeToString([]byte(payload))
	return strings.Replace(detached, "..", "."+encoded+".", 1), nil
}

// Signed is a statement as it was read.
type Signed struct {
	Statement
	// Signature has the JWS in its detached form. Its Err says why the statement is malformed.
	Signature *claims.Signature
	// Payload is what that JWS signs.
	Payload []byte
	// Compact is the whole JWS.
	Compact string
}

// ParseFile is [Parse] for a file as a user has saved it.
func ParseFile(data []byte) (*Signed, error) {
	content, err := text.DecodeSettings(data)
	if err != nil {
		return nil, err
	}
	return Parse(strings.TrimSpace(string(content)))
}

// Parse reads a compact JWS. It fails for anything that is not meant as a statement.
// One that is meant so, and is malformed, has an error in its Signature.
func Parse(compact string) (*Signed, error) {
	if err := limit.Inline.Check(int64(len(compact))); err != nil {
		return nil, err
	}
	parts := strings.Split(compact, ".")
	if len(parts) != 3 {
		return nil, errors.New("it is not a JWS of the form header.payload.signature")
	}
	payload, err := jws.DecodeBase64(parts[1])
	if err != nil {
		return nil, fmt.Errorf("its payload %w", err)
	}
	doc, err := jsondoc.ParseUTF8(payload)
	if err != nil {
		return nil, fmt.Errorf("its payload: %w", err)
	}
	if !slices.Contains(doc.Root.Get("type").Texts(), credentialType) {
		return nil, fmt.Errorf("it is no credential of the type %s", credentialType)
	}

	s := &Signed{Payload: payload, Compact: compact}
	malformed := s.read(doc.Root)
	s.Signature = &claims.Signature{
		Signer: s.Issuer, Profile: identity.DIDWeb.Name(), JWS: parts[0] + ".." + parts[2],
		IssuedAt: s.ValidFrom, ExpiresAt: s.ValidUntil, Err: malformed,
	}
	return s, nil
}

func (s *Statement) read(credential jsondoc.Value) (err error) {
	issuer, subject := credential.Get("issuer"), credential.Get("credentialSubject")
	if issuer.IsObject() {
		issuer = issuer.Get("id")
	}
	s.Issuer, s.Subject = issuer.Text(), subject.Get("id").Text()
	s.Type, s.Digest = subject.Get("report", "type").Text(), catalog.Digest(subject.Get("report", "digest").Text())

	if s.ValidFrom, err = claims.ParseTime(credential.Get("validFrom").Text()); err != nil {
		return fmt.Errorf("validFrom: %w", err)
	}
	if s.ValidUntil, err = claims.ParseTime(credential.Get("validUntil").Text()); err != nil {
		return fmt.Errorf("validUntil: %w", err)
	}
	contexts := credential.Get("@context").Texts()
	if len(contexts) == 0 || contexts[0] != baseContext || !slices.Contains(credential.Get("type").Texts(), baseType) {
		return errors.New("it is no Verifiable Credential 2.0")
	}
	if err := s.checkJWTClaims(credential); err != nil {
		return err
	}
	return s.Check()
}

// checkJWTClaims refuses a credential that a JWT library would read differently, or whose
// issuer may revoke it by means that are not checked here.
func (s *Statement) checkJWTClaims(credential jsondoc.Value) error {
	for _, name := range []string{"vc", "vp", "aud", "nbf", "credentialStatus"} {
		if credential.Get(name) != jsondoc.Absent {
			return fmt.Errorf("it has the member %q, which is not supported", name)
		}
	}
	if iss := credential.Get("iss"); iss != jsondoc.Absent && iss.Text() != s.Issuer {
		return errors.New(`its "iss" is not its issuer`)
	}
	if sub := credential.Get("sub"); sub != jsondoc.Absent && sub.Text() != s.Subject {
		return errors.New(`its "sub" is not its subject`)
	}
	exp := credential.Get("exp")
	seconds, _ := strconv.ParseFloat(string(exp), 64) // what is no number differs from any date
	if exp != jsondoc.Absent && seconds != float64(s.ValidUntil.Unix()) {
		return errors.New(`its "exp" is not its validUntil`)
	}
	return nil
}

// URI returns the data: URI by which a publisher attaches a statement.
func URI(compact string) string {
	return uriPrefix + ";base64," + base64.StdEncoding.EncodeToString([]byte(compact))
}

const uriPrefix = "data:" + MediaType

// Attached returns the statement that an attestation's URI holds, or nil if it holds something else.
func Attached(uri string) *Signed {
	if !strings.HasPrefix(uri, uriPrefix) || int64(len(uri)) > 2*limit.Inline.Max {
		return nil
	}
	inline, err := dataurl.DecodeString(uri)
	if err != nil {
		return nil
	}
	s, _ := Parse(strings.TrimSpace(string(inline.Data))) // any other credential is a document like the rest
	return s
}

// Replaces reports whether an attestation at uri takes the place of one of its type at old, though
// the two differ. It does if both are statements of one assessor, or reports that are served nowhere.
func Replaces(uri, old string) bool {
	if strings.HasPrefix(uri, "ni:") {
		return old == "" || strings.HasPrefix(old, "ni:")
	}
	earlier := Attached(old)
	if earlier == nil {
		return false
	}
	next := Attached(uri)
	return next != nil && next.Issuer == earlier.Issuer
}

// URIsIn returns the URIs of those attestations in t that may attach a statement.
func URIsIn(t claims.TrustManifest) (uris []string) {
	if t.Signature == nil || t.Signature.Err != nil {
		return nil
	}
	for attestation := range t.Attestations.Elements() {
		if uri := attestation.Get("uri").Text(); strings.HasPrefix(uri, uriPrefix) {
			uris = append(uris, uri)
		}
	}
	return uris
}
