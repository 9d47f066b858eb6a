package sign_test

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign"
	"github.com/ardsign/ardsign/verify"
)

// mends are the real manifests that cannot be signed, with what the refusal must say.
var mends = map[string]string{
	"id-for-identifier.json":     `rename "id" to "identifier"`,
	"mediatype-private-urn.json": `rename "mediaType" to "type"`,
	"no-entries.json":            "/entries: must be an array",
	"publisher-not-host.json":    "cannot speak for the host",
	"urn-ai.json":                "urn:ai: is now urn:air:",
}

func TestRealManifests(t *testing.T) {
	for _, path := range testpub.Glob(t, filepath.Join(testpub.Shared(t, "manifests"), "*.json")) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			err := signReal(t, must(os.ReadFile(path)))
			switch mend := mends[filepath.Base(path)]; {
			case err == nil && mend != "":
				t.Errorf("signed, want a refusal with %q", mend)
			case err != nil && (mend == "" || !strings.Contains(problem.Describe(err), mend)):
				t.Errorf("%s; want %q", problem.Describe(err), cmp.Or(mend, "no error"))
			}
		})
	}
}

// signReal signs a manifest as its first entry's publisher. The files name real hosts, so it works offline.
func signReal(t *testing.T, data []byte) error {
	before, err := catalog.Parse(data)
	if err != nil {
		return err
	}
	domain := "acme.example"
	if entries := before.Entries(); len(entries) > 0 {
		domain = cmp.Or(entries[0].Publisher(), domain)
	}
	signer, offline := testpub.NewSigner(t, domain), fetch.NewClient(fetch.Config{Offline: true})
	resolver := &didweb.Resolver{HTTPClient: offline, Documents: []*didweb.Document{must(didweb.ParseDocument([]byte(signer.Document())))}}
	o := sign.Options{Key: signer.Key, DID: signer.ID, AllowUnpinned: true, HTTPClient: offline, Resolver: resolver}
	result, err := sign.Manifest(t.Context(), before, o)
	if err != nil {
		return err
	}
	after := must(catalog.Parse(result.Text))
	if must(sign.Manifest(t.Context(), after, o)).Changed {
		t.Error("a second run changed it")
	}
	verdicts := must(verify.New(verify.Options{HTTPClient: offline, Resolver: resolver, AllowUnpinned: true})).Verify(t.Context(), after, verify.Source{})
	if verdicts.Snapshot().Status != verify.Verified {
		t.Errorf("the snapshot: %+v", verdicts.Snapshot().Verdict)
	}
	for i, e := range verdicts.Entries() {
		// An artifact that the author pinned cannot be checked offline.
		if v := e.Verdict(); v.Status != verify.Verified && (v.Reason != verify.ArtifactUnavailable || before.Entries()[i].Digest() == "") {
			t.Errorf("%s: %+v", e.Claimed().Identifier(), v)
		}
		checkNothingLost(t, jsondoc.Value(before.Entries()[i].JSON()), jsondoc.Value(after.Entries()[i].JSON()))
	}
	for _, c := range jsondoc.Diff(jsondoc.Of(before).Without("entries"), jsondoc.Of(after)) {
		if c.Old != "" && (c.Pointer != "/host/identifier" || identity.Domain(c.Old.Text()) != domain) {
			t.Errorf("lost: %s", c)
		}
	}
	return nil
}

// checkNothingLost allows a new signature, and an identity or trust manifest that has moved.
func checkNothingLost(t *testing.T, before, after jsondoc.Value) {
	old := before.Get("trustManifest").Without("signature", "issuedAt", "expiresAt")
	now := after.Get("trustManifest")
	for name, v := range now.Get("extensions", "io.github.ardsign.formerIdentity").Members() {
		now = now.Set(name, v)
	}
	if moved := at(after, "trustManifests/0"); moved != "" && moved.Get("signature") == "" {
		now = moved
	}
	for _, c := range jsondoc.Diff(before.Set("trustManifest", old), after.Set("trustManifest", now)) {
		if c.Old != "" {
			t.Errorf("lost: %s", c)
		}
	}
}
