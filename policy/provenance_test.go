package policy_test

import (
	"errors"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

const (
	actions    = "https://token.actions.githubusercontent.com"
	repository = "https://github.com/acme/weather"
	bundleURL  = "https://acme.example/bundle.json"
)

var (
	bundle = testpub.Attestation("sigstore-bundle", bundleURL, "bundle")
	tagged = policy.Build{
		Issuer: actions, Repository: repository, RepositoryID: "123", Ref: "refs/tags/mcp/v1",
		Workflow: repository + "/.github/workflows/release.yml@refs/tags/mcp/v1",
		Subjects: []catalog.Digest{catalog.Sum([]byte(card))},
	}
)

func builtBy(more string) string {
	return requiring("provenance: {issuer: '" + actions + "', repository: '" + repository + "', " + more + "}")
}

func TestProvenance(t *testing.T) {
	w := newWorld(t)
	w.server.Put(bundleURL, "bundle")
	signed := w.acme.Sign(aic, entry, bundle)
	edited := func(edit func(*policy.Build)) policy.Build {
		b := tagged
		edit(&b)
		return b
	}
	branch := edited(func(b *policy.Build) { b.Ref = "refs/heads/main" })
	fork := edited(func(b *policy.Build) { b.Repository += "-fork" })
	reused := edited(func(b *policy.Build) {
		b.Workflow = "https://github.com/acme/ci/.github/workflows/release.yml@refs/heads/main"
	})
	smuggled := edited(func(b *policy.Build) { b.Workflow = repository + "/.github/workflows/test.yml@refs/heads/release.yml" })

	for _, c := range []struct {
		more   string
		builds []policy.Build
		met    bool
	}{
		{"", []policy.Build{tagged}, true},
		{"ref: 'refs/tags/*', repositoryId: 123, workflow: release.yml", []policy.Build{branch, tagged}, true},
		{"workflow: .github/workflows/release.yml", []policy.Build{tagged}, true},
		{"workflow: '.github/workflows/release.yml@refs/tags/*'", []policy.Build{tagged}, true},
		{"workflow: 'https://github.com/acme/ci/.github/workflows/release.yml'", []policy.Build{reused}, true},
		{"", nil, false},
		{"", []policy.Build{fork}, false},
		{"", []policy.Build{edited(func(b *policy.Build) { b.Issuer = "https://gitlab.example" })}, false},
		{"repositoryId: 124", []policy.Build{tagged}, false},
		{"ref: 'refs/tags/*'", []policy.Build{branch, fork}, false},
		{"ref: '*'", []policy.Build{edited(func(b *policy.Build) { b.Ref = "" })}, false},
		{"workflow: test.yml", []policy.Build{tagged}, false},
		{"workflow: '*release.yml'", []policy.Build{reused, smuggled}, false},
	} {
		want := policy.ProvenanceMissing
		if c.met {
			want = ""
		}
		w.provenance = &policy.Provenance{Builds: c.builds}
		w.wantOutage(builtBy(c.more), signed, want, false)
	}

	w.provenance = &policy.Provenance{Err: errors.New("there is no verifier")}
	w.wantOutage(builtBy(""), signed, policy.ProvenanceMissing, false)
	w.provenance = &policy.Provenance{Err: problem.Unavailable.Errorf("the trusted root cannot be fetched")}
	w.wantOutage(builtBy(""), signed, policy.ProvenanceMissing, true)
	w.provenance.Builds = []policy.Build{tagged}
	w.decide(builtBy(""), signed, "")

	end := w.acme.IssuedAt.Add(time.Hour)
	ending := w.acme.Sign(aic, entry, bundle.SetText("validUntil", end.Format(time.RFC3339)))
	if d := w.decide(builtBy(""), ending, ""); !d.Until.Equal(end) {
		t.Errorf("the allowance lasts until %v", d.Until)
	}

	w.provenance = &policy.Provenance{}
	w.server.Handle(bundleURL, failing)
	w.wantOutage(builtBy(""), signed, policy.ProvenanceMissing, true)
}

func TestProvenanceCoversTheCardOrEveryPackage(t *testing.T) {
	w := newWorld(t)
	w.server.Put(bundleURL, "bundle")
	signed := w.acme.Sign(aic, entry, bundle)
	a, b := catalog.Sum([]byte("a")), catalog.Sum([]byte("b"))
	of := func(ref string, subjects ...catalog.Digest) policy.Build {
		return policy.Build{Issuer: actions, Repository: repository, Ref: "refs/" + ref, Subjects: subjects}
	}
	for _, c := range []struct {
		packages []catalog.Digest
		builds   []policy.Build
		want     policy.Reason
	}{
		{[]catalog.Digest{a, ""}, []policy.Build{tagged}, ""},
		{[]catalog.Digest{a, b}, []policy.Build{of("tags/1", a, b)}, ""},
		{[]catalog.Digest{a, b}, []policy.Build{of("tags/1", a), of("tags/2", b)}, ""},
		{[]catalog.Digest{a, b}, []policy.Build{of("tags/1", a)}, policy.ProvenanceMissing},
		{[]catalog.Digest{a, b}, []policy.Build{of("tags/1", a), of("heads/main", b)}, policy.ProvenanceMissing},
		{[]catalog.Digest{a, ""}, []policy.Build{of("tags/1", a)}, policy.ProvenanceMissing},
		{nil, []policy.Build{of("tags/1", a)}, policy.ProvenanceMissing},
	} {
		w.provenance = &policy.Provenance{Builds: c.builds, Packages: c.packages}
		w.decide(builtBy("ref: 'refs/tags/*'"), signed, c.want)
	}
}

func TestProvenanceIsAskedForLast(t *testing.T) {
	w := newWorld(t)
	w.server.Put(bundleURL, "bundle")
	w.provenance = &policy.Provenance{Builds: []policy.Build{tagged}}
	plain := w.acme.Sign(aic, entry)
	w.decide(builtBy(""), plain, policy.ProvenanceMissing)
	w.decide(builtBy(""), w.assessor.SignRelease(aic, plain, bundle), policy.ProvenanceMissing)
	if n := w.server.Count(cardURL); n != 0 {
		t.Errorf("%d requests for an entry that has no bundle", n)
	}

	in := w.input(w.acme.Sign(aic, entry, bundle))
	w.verifier.CheckAttestation(t.Context(), in.Entry, 0)
	p := w.parse(builtBy(""))
	if d := p.Decide(in); !d.CheckArtifact || d.CheckProvenance {
		t.Errorf("got %+v", d)
	}
	if d := p.Decide(w.readArtifact(in)); !d.CheckProvenance || d.Allow {
		t.Errorf("got %+v", d)
	}
}
