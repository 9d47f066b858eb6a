package provenance_test

import (
	"bytes"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/internal/test/testsigstore"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/provenance"
)

const (
	repository = "https://github.com/acme/weather"
	tag        = "refs/tags/v1.2.0"
)

var (
	release  = testsigstore.Workflow(repository, tag)
	artifact = catalog.Sum([]byte("the artifact"))
)

func newVerifier(tb testing.TB, trustedRoot []byte) *provenance.Verifier {
	tb.Helper()
	verifier, err := provenance.New(provenance.Options{TrustedRoot: trustedRoot})
	if err != nil {
		tb.Fatal(err)
	}
	return verifier
}

func TestBuildComesFromTheCertificate(t *testing.T) {
	const reusable = "https://github.com/tools/builders/.github/workflows/go.yml@refs/tags/v3"
	issuer := testsigstore.Extension(certificate.OIDIssuerV2, testsigstore.GitHub)
	tests := map[string]struct {
		who  testsigstore.Identity
		want policy.Build
	}{
		"a workflow": {release, policy.Build{
			Issuer: testsigstore.GitHub, Repository: repository, RepositoryID: "4242", Ref: tag, Workflow: release.Name,
		}},
		"a reusable workflow": {
			testsigstore.Identity{Name: reusable, Extensions: []pkix.Extension{
				issuer,
				testsigstore.Extension(certificate.OIDBuildSignerURI, reusable),
				testsigstore.Extension(certificate.OIDSourceRepositoryURI, repository),
				testsigstore.Extension(certificate.OIDSourceRepositoryRef, tag),
			}},
			policy.Build{Issuer: testsigstore.GitHub, Repository: repository, Ref: tag, Workflow: reusable},
		},
		"the older extensions": {
			testsigstore.Identity{Name: reusable, Extensions: []pkix.Extension{
				issuer,
				{Id: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 57264, 1, 5}, Value: []byte("acme/weather")},
				{Id: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 57264, 1, 6}, Value: []byte(tag)},
			}},
			policy.Build{Issuer: testsigstore.GitHub, Repository: repository, Ref: tag, Workflow: reusable},
		},
		"only a name": {
			testsigstore.Identity{Name: release.Name, Extensions: []pkix.Extension{issuer}},
			policy.Build{Issuer: testsigstore.GitHub, Repository: repository, Ref: tag, Workflow: release.Name},
		},
		"GitHub's name from another issuer": {
			testsigstore.Identity{Name: release.Name, Extensions: []pkix.Extension{
				testsigstore.Extension(certificate.OIDIssuerV2, "https://login.example"),
			}},
			policy.Build{Issuer: "https://login.example"},
		},
	}
	instance := testsigstore.New()
	verifier := newVerifier(t, instance.TrustedRoot())
	for name, test := range tests {
		got, err := verifier.Verify(t.Context(), instance.Attest(test.who, artifact), []catalog.Digest{artifact})
		test.want.Subjects = []catalog.Digest{artifact}
		if err != nil || !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, test.want)
		}
	}
}

func TestAnyOfTheSubjects(t *testing.T) {
	instance := testsigstore.New()
	sha512 := catalog.Digest("sha512:" + strings.Repeat("ab", 64))
	subjects := []catalog.Digest{catalog.Sum(nil), artifact, sha512}
	for _, subject := range subjects {
		bundle := append([]byte("\uFEFF"), instance.Attest(release, subject)...)
		build, err := newVerifier(t, instance.TrustedRoot()).Verify(t.Context(), bundle, subjects)
		if err != nil || !slices.Equal(build.Subjects, []catalog.Digest{subject}) {
			t.Errorf("%s: got %v, %v", subject, build.Subjects, err)
		}
	}
}

func TestOneBundleForSeveralSubjects(t *testing.T) {
	instance := testsigstore.New()
	second, unnamed, unasked := catalog.Sum([]byte("b")), catalog.Sum([]byte("c")), catalog.Sum([]byte("d"))
	bundle := instance.Attest(release, unasked, artifact, second)
	build, err := newVerifier(t, instance.TrustedRoot()).Verify(t.Context(), bundle, []catalog.Digest{unnamed, artifact, second})
	if err != nil || !slices.Equal(build.Subjects, []catalog.Digest{artifact, second}) {
		t.Errorf("got %v, %v", build.Subjects, err)
	}
}

func TestRefusals(t *testing.T) {
	instance := testsigstore.New()
	good := jsondoc.Value(instance.Attest(release, artifact))
	other := jsondoc.Value(instance.Attest(release, catalog.Sum(nil)))
	material := good.Get("verificationMaterial")
	withKey := material.Without("x509CertificateChain").Set("publicKey", `{"hint":"a"}`)
	withPayload := func(bundle, payload jsondoc.Value) jsondoc.Value {
		return bundle.Set("dsseEnvelope", bundle.Get("dsseEnvelope").Set("payload", payload))
	}
	noSubject := base64.StdEncoding.EncodeToString([]byte(`{"_type":"https://in-toto.io/Statement/v1"}`))

	tests := map[string]struct {
		bundle jsondoc.Value
		want   string
	}{
		"a page":            {"<html>", "this is HTML"},
		"two bundles":       {good + "\n" + good, "more text follows"},
		"too large":         {good + jsondoc.Value(bytes.Repeat([]byte(" "), int(limit.SigstoreBundle.Max))), "bundle size limit"},
		"another subject":   {other, "neither the artifact nor a package"},
		"no subject":        {withPayload(good, jsondoc.String(noSubject)), "names no subject"},
		"a swapped payload": {withPayload(other, good.Get("dsseEnvelope", "payload")), "does not verify"},
		"another instance":  {jsondoc.Value(testsigstore.New().Attest(release, artifact)), "does not verify"},
		"not logged":        {good.Set("verificationMaterial", material.Without("tlogEntries")), "log entries"},
		"a key":             {good.Set("verificationMaterial", withKey), "signed with a key"},
	}
	verifier := newVerifier(t, instance.TrustedRoot())
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			build, err := verifier.Verify(t.Context(), []byte(test.bundle), []catalog.Digest{artifact})
			testpub.WantError(t, err, test.want)
			if problem.KindOf(err) != problem.Refused || !reflect.DeepEqual(build, policy.Build{}) {
				t.Errorf("got %+v and an error of kind %d, want only a refusal", build, problem.KindOf(err))
			}
		})
	}

	_, err := verifier.Verify(t.Context(), []byte(good), nil)
	testpub.WantError(t, err, "neither the artifact nor a package")
	_, err = new(provenance.Verifier).Verify(t.Context(), []byte(good), []catalog.Digest{artifact})
	testpub.WantError(t, err, "no trusted root")

	instance.ClaimCTLog = true
	_, err = newVerifier(t, instance.TrustedRoot()).Verify(t.Context(), []byte(good), []catalog.Digest{artifact})
	testpub.WantError(t, err, "signed certificate timestamp")
}

func oneLine(trustedRoot []byte) jsondoc.Value { return jsondoc.Value(trustedRoot).Compact() }

func TestSeveralRoots(t *testing.T) {
	first, second := testsigstore.New(), testsigstore.New()
	a, b := oneLine(first.TrustedRoot()), oneLine(second.TrustedRoot())
	utf16 := []byte{0xff, 0xfe}
	for _, c := range []byte(a + "\r\n" + b + "\r\n") {
		utf16 = append(utf16, c, 0)
	}
	for _, file := range []string{
		string(a + "\n" + b), string("\ufeff\r\n" + a + "\r\n \r\n" + b + "\r\n\r\n"), string(utf16),
		string(a.Indent()) + "\n" + string(b.Indent()),
	} {
		verifier := newVerifier(t, []byte(file))
		for instance, want := range map[*testsigstore.Instance]string{
			first: "", second: "", testsigstore.New(): "none of the 2 trusted roots issued its certificate",
		} {
			_, err := verifier.Verify(t.Context(), instance.Attest(release, artifact), []catalog.Digest{artifact})
			testpub.WantError(t, err, want)
		}
	}
}

func TestRootsAreNotMerged(t *testing.T) {
	ours, theirs := testsigstore.New(), testsigstore.New()
	a, b := oneLine(ours.TrustedRoot()), oneLine(theirs.TrustedRoot())
	good := jsondoc.Value(ours.Attest(release, artifact))
	unlogged := good.Set("verificationMaterial", good.Get("verificationMaterial").Without("tlogEntries"))
	ours.ClaimCTLog = true

	for name, test := range map[string]struct {
		issuing, other, bundle jsondoc.Value
		want                   string
	}{
		"another root's log": {a.Set("tlogs", b.Get("tlogs")), b.Set("tlogs", a.Get("tlogs")), good, "log entries"},
		"a root with no log": {a, b.Without("tlogs"), unlogged, "log entries"},
		"a root with no CT":  {oneLine(ours.TrustedRoot()), b, good, "signed certificate timestamp"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, file := range []jsondoc.Value{test.issuing + "\n" + test.other, test.other + "\n" + test.issuing} {
				_, err := newVerifier(t, []byte(file)).Verify(t.Context(), []byte(test.bundle), []catalog.Digest{artifact})
				testpub.WantError(t, err, test.want)
			}
		})
	}

	// Nor does one root's demand fall on another's bundle.
	verifier := newVerifier(t, []byte(oneLine(ours.TrustedRoot())+"\n"+b))
	_, err := verifier.Verify(t.Context(), theirs.Attest(release, artifact), []catalog.Digest{artifact})
	testpub.WantError(t, err, "")
}

func TestABadRootIsNamedByItsLine(t *testing.T) {
	good := string(oneLine(testsigstore.New().TrustedRoot()))
	for file, want := range map[string]string{
		"{}\n" + good:                         "on line 1: unsupported",
		good + "\r\n\r\n{}\r\n":               "on line 3: unsupported",
		good + "\n" + good[:40] + "\n" + good: "on line 2: line 2, column 41",
		good + "\n" + good + "\nDone.":        "on line 3: line 3, column 1",
	} {
		_, err := provenance.New(provenance.Options{TrustedRoot: []byte(file)})
		testpub.WantError(t, err, want)
	}
}

func TestBadTrustedRoot(t *testing.T) {
	// An empty file must not fall back on the public instance.
	for _, trustedRoot := range []string{"", "{}", "[]", "<html>"} {
		_, err := provenance.New(provenance.Options{TrustedRoot: []byte(trustedRoot)})
		testpub.WantError(t, err, "not a Sigstore trusted root")
	}
}

// damaged returns v once for each value in it, with that value replaced.
func damaged(v, replacement jsondoc.Value) []jsondoc.Value {
	var all []jsondoc.Value
	for name, member := range v.Members() {
		for _, changed := range append(damaged(member, replacement), replacement) {
			all = append(all, v.Set(name, changed))
		}
	}
	elements := slices.Collect(v.Elements())
	for i, element := range elements {
		for _, changed := range append(damaged(element, replacement), replacement) {
			all = append(all, jsondoc.Array(slices.Concat(elements[:i], []jsondoc.Value{changed}, elements[i+1:])...))
		}
	}
	return all
}

// checkDamaged fails if a bundle with a part blanked crashes the verifier, or names another builder.
func checkDamaged(t *testing.T, verifier *provenance.Verifier, bundle []byte, subject catalog.Digest) {
	t.Helper()
	want, _ := verifier.Verify(t.Context(), bundle, []catalog.Digest{subject})
	for _, blank := range []jsondoc.Value{"null", "{}", "[]", `""`} {
		for _, changed := range damaged(jsondoc.Value(bytes.TrimSpace(bundle)), blank) {
			got, err := verifier.Verify(t.Context(), []byte(changed), []catalog.Digest{subject})
			if err == nil && !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v from %s", got, changed)
			}
		}
	}
}

func TestDamagedBundles(t *testing.T) {
	instance := testsigstore.New()
	checkDamaged(t, newVerifier(t, instance.TrustedRoot()), instance.Attest(release, artifact), artifact)
}

func readTestdata(tb testing.TB, name string) []byte {
	tb.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func FuzzVerify(f *testing.F) {
	verifier := newVerifier(f, readTestdata(f, "trusted_root.json"))
	f.Add(readTestdata(f, "weather.sigstore.json"))
	f.Fuzz(func(t *testing.T, bundle []byte) {
		build, err := verifier.Verify(t.Context(), bundle, []catalog.Digest{artifact})
		if err == nil && build.Repository != repository {
			t.Errorf("verified as %+v", build)
		}
	})
}

func BenchmarkVerify(b *testing.B) {
	verifier := newVerifier(b, readTestdata(b, "trusted_root.json"))
	bundle := readTestdata(b, "weather.sigstore.json")
	for b.Loop() {
		if _, err := verifier.Verify(b.Context(), bundle, []catalog.Digest{artifact}); err != nil {
			b.Fatal(err)
		}
	}
}
