package testpub

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/payload"
)

const lifetime = 90 * 24 * time.Hour

var base64url = base64.RawURLEncoding.EncodeToString

// A Signer signs whatever it is given, with neither package sign nor go-jose.
type Signer struct {
	ID                  string
	Key                 *ecdsa.PrivateKey
	Chain               []*x509.Certificate
	IssuedAt, ExpiresAt time.Time
	// Header and Claims, if set, edit a JWS header and a trust manifest before they are signed.
	Header, Claims func(jsondoc.Value) jsondoc.Value

	tb testing.TB
}

// NewSigner returns a did:web signer whose signatures hold from now for 90 days.
func NewSigner(tb testing.TB, domain string) *Signer {
	now := time.Now().Truncate(time.Second)
	return &Signer{tb: tb, ID: identity.DIDPrefix + domain, Key: NewKey(tb), IssuedAt: now, ExpiresAt: now.Add(lifetime)}
}

// Document returns a DID document that authorizes the key as "#key".
func (s *Signer) Document() string {
	point, err := s.Key.PublicKey.Bytes()
	check(s.tb, err)
	return fmt.Sprintf(`{"id":%[1]q,"verificationMethod":[{"id":"%[1]s#key","type":"JsonWebKey2020","controller":%[1]q,`+
		`"publicKeyJwk":{"kty":"EC","crv":"P-256","x":%q,"y":%q}}],"assertionMethod":["%[1]s#key"]}`,
		s.ID, base64url(point[1:33]), base64url(point[33:]))
}

// Entry returns an entry of type MCP Server Card. Given a url, it pins the
// artifact that is served there; given "", it holds the artifact inline.
func Entry(identifier, url string, artifact jsondoc.Value) jsondoc.Value {
	entry := jsondoc.Absent.SetText("identifier", identifier).SetText("type", "application/mcp-server-card+json")
	if url != "" {
		return entry.SetText("url", url).SetText("digest", string(catalog.Sum([]byte(artifact))))
	}
	canonical, _ := artifact.Canonical()
	return entry.Set("data", artifact).SetText("digest", string(catalog.Sum(canonical)))
}

// Attestation returns an attestation that pins content.
func Attestation(typ, uri, content string) jsondoc.Value {
	return jsondoc.Absent.SetText("type", typ).SetText("uri", uri).
		SetText("digest", string(catalog.Sum([]byte(content)))).Set("size", jsondoc.Int(int64(len(content))))
}

// Statement returns the attestation by which a publisher attaches s's statement about a subject.
// It lasts as long as s's signatures, and s.Claims edits its payload.
func (s *Signer) Statement(subject, typ, report string) jsondoc.Value {
	about := jsondoc.Absent.SetText("type", typ).SetText("digest", string(catalog.Sum([]byte(report))))
	credential := jsondoc.Value(`{"@context":["https://www.w3.org/ns/credentials/v2"],`+
		`"type":["VerifiableCredential","AssessmentCredential"]}`).
		SetText("issuer", s.ID).
		SetText("validFrom", text.Time(s.IssuedAt)).
		SetText("validUntil", text.Time(s.ExpiresAt)).
		Set("credentialSubject", jsondoc.Absent.SetText("id", subject).Set("report", about))
	signed := []byte(edit(s.Claims, credential))
	compact := strings.Replace(s.JWS(claims.Statement, signed), "..", "."+base64url(signed)+".", 1)
	return Attestation(typ, "data:application/vc+jwt;base64,"+base64.StdEncoding.EncodeToString([]byte(compact)), compact)
}

// Manifest returns an unsigned manifest.
func Manifest(entries ...jsondoc.Value) jsondoc.Value {
	return jsondoc.Absent.Set("entries", jsondoc.Array(entries...))
}

// Parse parses a manifest that must be readable.
func Parse(tb testing.TB, manifest jsondoc.Value) *catalog.Manifest {
	tb.Helper()
	m, err := catalog.Parse([]byte(manifest))
	check(tb, err)
	return m
}

// Sign adds a trust manifest that binds the whole entry.
func (s *Signer) Sign(format catalog.Format, entry jsondoc.Value, attestations ...jsondoc.Value) jsondoc.Value {
	digest := jsondoc.Absent.SetText("digest", string(catalog.Sum(s.must(payload.Entry(entry)))))
	binding := jsondoc.Absent.Set("extensions", jsondoc.Absent.Set(claims.EntryExtension, digest))
	return s.sign(format, entry, binding, attestations)
}

// SignRelease adds a trust manifest that has only a subject.
func (s *Signer) SignRelease(format catalog.Format, entry jsondoc.Value, attestations ...jsondoc.Value) jsondoc.Value {
	return s.sign(format, entry, "", attestations)
}

func (s *Signer) sign(format catalog.Format, entry, t jsondoc.Value, attestations []jsondoc.Value) jsondoc.Value {
	subject := entry.Filter(func(name string) bool {
		return slices.Contains([]string{"identifier", "type", "version", "digest"}, name)
	})
	t = t.Set("subject", subject).Set("attestations", jsondoc.Array(attestations...).OrAbsent())
	if format == catalog.AICatalog {
		t = s.seal(format, edit(s.Claims, t.SetText("contributor", s.ID).Set("signature", s.signature())))
		others := slices.Collect(entry.Get("trustManifests").Elements())
		return entry.Set("trustManifests", jsondoc.Array(append(others, t)...))
	}
	t = edit(s.Claims, s.dated(t.SetText("identity", s.ID)))
	signed := s.must(payload.ARD(t))
	if format == catalog.WholeEntry {
		signed = s.must(payload.WholeEntry(entry.Set("trustManifest", t)))
	}
	return entry.Set("trustManifest", t.SetText("signature", s.JWS(format, signed)))
}

// Snapshot signs a manifest's root, and names the signer as host if none is named.
func (s *Signer) Snapshot(manifest jsondoc.Value) jsondoc.Value {
	if manifest.Get("host") == "" {
		manifest = manifest.Set("host", jsondoc.Absent.SetText("identifier", s.ID))
	}
	return s.seal(catalog.Snapshot, manifest.Set("signature", s.signature()))
}

func (s *Signer) seal(format catalog.Format, v jsondoc.Value) jsondoc.Value {
	return v.Set("signature", v.Get("signature").SetText("jws", s.JWS(format, s.must(payload.Object(v)))))
}

func (s *Signer) signature() jsondoc.Value {
	return s.dated(jsondoc.Absent.SetText("signer", s.ID).SetText("profile", identity.ProfileOf(s.ID).Name()))
}

func (s *Signer) dated(v jsondoc.Value) jsondoc.Value {
	return v.SetText("issuedAt", text.Time(s.IssuedAt)).SetText("expiresAt", text.Time(s.ExpiresAt))
}

// JWS returns a detached ES256 signature over signed.
func (s *Signer) JWS(format catalog.Format, signed []byte) string {
	header := jsondoc.Value(`{"alg":"ES256"}`).SetText("typ", claims.Typ(format))
	var chain []jsondoc.Value
	for _, cert := range s.Chain {
		chain = append(chain, jsondoc.String(base64.StdEncoding.EncodeToString(cert.Raw)))
	}
	header = header.Set("x5c", jsondoc.Array(chain...).OrAbsent())
	if chain == nil {
		header = header.SetText("kid", s.ID+"#key")
	}
	header = edit(s.Header, header)
	protected, body := base64url([]byte(header)), base64url(signed)
	if header.Get("b64") == "false" {
		body = string(signed)
	}
	digest := sha256.Sum256([]byte(protected + "." + body))
	r, sig, err := ecdsa.Sign(rand.Reader, s.Key, digest[:])
	check(s.tb, err)
	return protected + ".." + base64url(append(r.FillBytes(make([]byte, 32)), sig.FillBytes(make([]byte, 32))...))
}

func edit(f func(jsondoc.Value) jsondoc.Value, v jsondoc.Value) jsondoc.Value {
	if f == nil {
		return v
	}
	return f(v)
}

func (s *Signer) must(data []byte, err error) []byte {
	check(s.tb, err)
	return data
}
