// Package testsigstore is a small Sigstore instance: an authority that issues
// certificates with the extensions of a CI system, which sigstore-go's own
// cannot, and a log that promises inclusion. Everything happens at one fixed
// time. A failure, which only a bug here can cause, is a panic.
package testsigstore

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore-go/pkg/root"

	"github.com/ardsign/ardsign/catalog"
)

// GitHub is the issuer of GitHub Actions' tokens.
const GitHub = "https://token.actions.githubusercontent.com"

var signedAt = time.Date(2026, 1, 15, 12, 0, 0, 0, time.UTC)

// An Instance is a certificate authority and a log.
type Instance struct {
	// ClaimCTLog lists a certificate transparency log in the trusted root. No
	// certificate is ever submitted to it.
	ClaimCTLog bool

	authority    *x509.Certificate
	authorityKey *ecdsa.PrivateKey
	logKey       *ecdsa.PrivateKey
}

// New returns an instance with keys of its own.
func New() *Instance {
	key := newKey()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "fulcio.example"},
		NotBefore:             signedAt.AddDate(-1, 0, 0),
		NotAfter:              signedAt.AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return &Instance{authority: must(x509.ParseCertificate(der)), authorityKey: key, logKey: newKey()}
}

// TrustedRoot returns the instance's trusted_root.json.
func (i *Instance) TrustedRoot() []byte {
	authority := &root.FulcioCertificateAuthority{
		Root:                i.authority,
		URI:                 "https://fulcio.example",
		ValidityPeriodStart: i.authority.NotBefore,
	}
	logs := map[string]*root.TransparencyLog{"log": {
		BaseURL:             "https://rekor.example",
		ID:                  i.logID(),
		ValidityPeriodStart: i.authority.NotBefore,
		HashFunc:            crypto.SHA256,
		PublicKey:           i.logKey.Public(),
		SignatureHashFunc:   crypto.SHA256,
	}}
	var ctLogs map[string]*root.TransparencyLog
	if i.ClaimCTLog {
		ctLogs = logs
	}
	authorities := []root.CertificateAuthority{authority}
	trusted := must(root.NewTrustedRoot(root.TrustedRootMediaType01, authorities, ctLogs, nil, logs))
	return must(trusted.MarshalJSON())
}

// An Identity is what a certificate says of its holder.
type Identity struct {
	Name       string // a URI
	Extensions []pkix.Extension
}

// Workflow returns the identity of release.yml in a GitHub repository, run at ref.
func Workflow(repository, ref string) Identity {
	workflow := repository + "/.github/workflows/release.yml@" + ref
	return Identity{Name: workflow, Extensions: []pkix.Extension{
		Extension(certificate.OIDIssuerV2, GitHub),
		Extension(certificate.OIDBuildSignerURI, workflow),
		Extension(certificate.OIDSourceRepositoryURI, repository),
		Extension(certificate.OIDSourceRepositoryRef, ref),
		Extension(certificate.OIDSourceRepositoryIdentifier, "4242"),
	}}
}

// Extension returns one of Fulcio's current extensions, whose values are in DER.
func Extension(id asn1.ObjectIdentifier, value string) pkix.Extension {
	return pkix.Extension{Id: id, Value: must(asn1.MarshalWithParams(value, "utf8"))}
}

// Attest returns a bundle in which who attests to subjects. Its predicate names
// another repository, as a workflow is free to.
func (i *Instance) Attest(who Identity, subjects ...catalog.Digest) []byte {
	const payloadType = "application/vnd.in-toto+json"
	var named []string
	for _, subject := range subjects {
		algorithm, value, _ := strings.Cut(string(subject), ":")
		named = append(named, fmt.Sprintf(`{"name":"a","digest":{%q:%q}}`, algorithm, value))
	}
	statement := fmt.Sprintf(`{"_type":"https://in-toto.io/Statement/v1","subject":[%s],`+
		`"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"externalParameters":`+
		`{"workflow":{"repository":"https://github.com/other/claimed","ref":"refs/tags/v9"}}}}}`, strings.Join(named, ","))

	key := newKey()
	der := i.issue(who, key)
	signature := sign(key, fmt.Sprintf("DSSEv1 %d %s %d %s", len(payloadType), payloadType, len(statement), statement))
	envelope := fmt.Sprintf(`{"payload":%q,"payloadType":%q,"signatures":[{"sig":%q}]}`,
		encode([]byte(statement)), payloadType, signature)

	leaf := fmt.Sprintf(`{"apiVersion":"0.0.1","kind":"dsse","spec":{"envelopeHash":{"algorithm":"sha256","value":"%x"},`+
		`"payloadHash":{"algorithm":"sha256","value":"%x"},"signatures":[{"signature":%q,"verifier":%q}]}}`,
		sha256.Sum256([]byte(envelope)), sha256.Sum256([]byte(statement)),
		signature, encode(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))

	return fmt.Appendf(nil, `{"mediaType":"application/vnd.dev.sigstore.bundle+json;version=0.1","verificationMaterial":`+
		`{"x509CertificateChain":{"certificates":[{"rawBytes":%q}]},"tlogEntries":[%s]},"dsseEnvelope":%s}`,
		encode(der), i.log(leaf), envelope)
}

func (i *Instance) issue(who Identity, key *ecdsa.PrivateKey) []byte {
	template := &x509.Certificate{
		URIs:            []*url.URL{must(url.Parse(who.Name))},
		NotBefore:       signedAt.Add(-time.Minute),
		NotAfter:        signedAt.Add(9 * time.Minute),
		KeyUsage:        x509.KeyUsageDigitalSignature,
		ExtKeyUsage:     []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning},
		ExtraExtensions: who.Extensions,
	}
	return must(x509.CreateCertificate(rand.Reader, template, i.authority, key.Public(), i.authorityKey))
}

// log returns a Rekor v1 entry for leaf, with its signed entry timestamp.
func (i *Instance) log(leaf string) string {
	body := encode([]byte(leaf))
	promise := fmt.Sprintf(`{"body":%q,"integratedTime":%d,"logID":"%x","logIndex":1}`, body, signedAt.Unix(), i.logID())
	return fmt.Sprintf(`{"logIndex":"1","logId":{"keyId":%q},"kindVersion":{"kind":"dsse","version":"0.0.1"},`+
		`"integratedTime":"%d","inclusionPromise":{"signedEntryTimestamp":%q},"canonicalizedBody":%q}`,
		encode(i.logID()), signedAt.Unix(), sign(i.logKey, promise), body)
}

func (i *Instance) logID() []byte {
	id := sha256.Sum256(must(x509.MarshalPKIXPublicKey(i.logKey.Public())))
	return id[:]
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func sign(key *ecdsa.PrivateKey, message string) string {
	sum := sha256.Sum256([]byte(message))
	return encode(must(ecdsa.SignASN1(rand.Reader, key, sum[:])))
}

func encode(data []byte) string { return base64.StdEncoding.EncodeToString(data) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
