package evidence_test

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

func nested(inner jsondoc.Value) jsondoc.Value {
	return testpub.Entry("urn:air:acme.example:catalog", "", inner).SetText("type", "application/ai-catalog+json")
}

func TestGatherAndVerifyLater(t *testing.T) {
	server := testpub.NewServer(t)
	acme, inner := server.Publisher("acme.example"), server.Publisher("inner.example")
	filed, gone, odd := testpub.NewSigner(t, "filed.example"), testpub.NewSigner(t, "gone.example"), testpub.NewSigner(t, "odd.example")
	server.Put("https://odd.example/.well-known/did.json", string(jsondoc.Value(odd.Document()).Set("n", "1e999")))
	swollen, stored := testpub.NewSigner(t, "swollen.example"), server.Publisher("stored.example")
	server.Put("https://swollen.example/.well-known/did.json", string(jsondoc.Value(swollen.Document()).Set("n", jsondoc.Array(slices.Repeat([]jsondoc.Value{"1e20"}, 60_000)...))))
	blob := []byte(stored.Snapshot(testpub.Manifest()))
	pinned := nested("{}").Without("data").SetText("version", "2").SetText("url", "https://acme.example/n").SetText("digest", string(catalog.Sum(blob)))
	doc, err := didweb.ParseDocument([]byte(filed.Document()))
	testledger.Must(t, err)
	entry := testpub.Entry("urn:air:acme.example:a", "", `{}`)
	for _, s := range []*testpub.Signer{acme, filed, gone, odd, swollen} {
		entry = s.Sign(catalog.AICatalog, entry)
	}
	m := testpub.Parse(t, acme.Snapshot(testpub.Manifest(entry, pinned, nested(inner.Snapshot(testpub.Manifest())))))

	g := evidence.NewGatherer(verify.Options{Resolver: &didweb.Resolver{HTTPClient: server.Client(), Documents: []*didweb.Document{doc}, TTL: -1}})
	e, err := g.Snapshot(t.Context(), m)
	if err != nil || len(server.Requests()) != 1 {
		t.Fatalf("error %v, requests %q", err, server.Requests())
	}
	server.Publisher("acme.example") // what was verified must stay
	g.Others(t.Context(), evidence.Pinned(m, [][]byte{blob}).OtherSigners(e), &e)
	if got := slices.Sorted(maps.Keys(e.DIDDocuments)); !slices.Equal(got, []string{acme.ID, filed.ID, inner.ID, stored.ID}) || !slices.Equal(e.Local, []string{filed.ID}) {
		t.Errorf("documents %q, local %q", got, e.Local)
	}

	for at, want := range map[time.Time]verify.Status{time.Now(): verify.Verified, acme.ExpiresAt: verify.Invalid} {
		v, err := evidence.Verifier(e, tlog.Leaf{Time: at}, nil)
		testledger.Must(t, err)
		if r := v.Signatures(t.Context(), m, verify.Source{}); r.Snapshot().Status != want {
			t.Errorf("at %v: %+v", at, r.Snapshot())
		}
	}
	v, err := evidence.Verifier(tlog.Evidence{}, tlog.Leaf{Time: time.Now()}, nil)
	testledger.Must(t, err)
	if s := v.Snapshot(t.Context(), m, verify.Source{}); s.Status != verify.Inconclusive || !strings.Contains(s.Message, "no evidence") {
		t.Errorf("with no evidence: %+v", s)
	}
}

func TestWhichWorkloadsSpeak(t *testing.T) {
	const id = "spiffe://acme.example/ci"
	ca := testpub.NewCA(t)
	m := testpub.Parse(t, ca.SVID(id, time.Now().Add(-time.Minute)).Snapshot(testpub.Manifest().Set("host", `{"identifier":"acme.example"}`)))
	e, err := evidence.NewGatherer(verify.Options{
		SPIFFEBundles: func(context.Context, string) ([]*x509.Certificate, error) { return []*x509.Certificate{ca.Root}, nil },
	}).Snapshot(t.Context(), m)
	testledger.Must(t, err)
	for _, c := range []struct {
		kind tlog.Kind
		ids  []string
		want verify.Status
	}{
		{tlog.Release, nil, verify.Verified},
		{tlog.Release, []string{"spiffe://acme.example/other"}, verify.Invalid},
		{tlog.Observation, nil, verify.Invalid},
		{tlog.Observation, []string{id}, verify.Verified},
	} {
		v, err := evidence.Verifier(e, tlog.Leaf{Kind: c.kind, Signer: id, Time: time.Now()}, c.ids)
		testledger.Must(t, err)
		if s := v.Snapshot(t.Context(), m, verify.Source{}); s.Status != c.want {
			t.Errorf("%+v: %+v", c, s)
		}
	}
}

func TestDamagedEvidence(t *testing.T) {
	for _, e := range []tlog.Evidence{
		{DIDDocuments: map[string]json.RawMessage{"did:web:a.example": []byte(`[]`)}},
		{DIDDocuments: map[string]json.RawMessage{"did:web:a.example": []byte(`{"id":"did:web:b.example"}`)}},
		{SPIFFERoots: map[string][][]byte{"a.example": {{1}}}},
	} {
		if _, err := evidence.VerifierAt(e, time.Now(), nil); err == nil {
			t.Errorf("%+v was taken", e)
		}
	}
}

func TestArtifactsAtHand(t *testing.T) {
	dir, server := t.TempDir(), testpub.NewServer(t)
	largest, large := strings.Repeat("x", 1<<20), strings.Repeat("x", 1<<20+1)
	for name, content := range map[string]string{"a": largest, "inner": "2", "large": large, "changed": "new", "report": "pdf"} {
		testledger.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	entry := func(url, content string) jsondoc.Value {
		return testpub.Entry("urn:air:acme.example:"+url, "https://"+url, jsondoc.Value(content))
	}
	attested := testpub.NewSigner(t, "acme.example").Sign(catalog.ARD, entry("acme.example/a", largest), testpub.Attestation("SOC2", "https://acme.example/report", "pdf"))
	m := testpub.Parse(t, testpub.Manifest(attested, entry("acme.example/large", large), entry("acme.example/changed", "old"),
		entry("far.example/x", "far"), entry("acme.example/report", "pdf").Without("digest"),
		nested(testpub.Manifest(entry("acme.example/inner", "2")))))
	site, err := fetch.NewMap("https://acme.example/", dir)
	testledger.Must(t, err)
	config := server.Config()
	config.Maps = []fetch.Map{site}

	artifacts, stale := evidence.LocalArtifacts(t.Context(), fetch.NewClient(config), m)
	if len(artifacts) != 2 || !slices.Equal(stale, []string{"https://acme.example/changed"}) || len(server.Requests()) > 0 {
		t.Errorf("%d artifacts, stale %q, requests %q", len(artifacts), stale, server.Requests())
	}
	if pinned := evidence.Pinned(m, append(artifacts, []byte(large), []byte("pdf"))).Blobs; len(pinned) != 2 || pinned[catalog.Sum([]byte("2"))] == nil {
		t.Errorf("%d were kept", len(pinned))
	}
}
