package judge_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

type value = jsondoc.Value

const (
	aic      = catalog.AICatalog
	rootURL  = "https://acme.example/.well-known/ard.json"
	teamURL  = "https://acme.example/team.json"
	copyFile = "copy.json"
)

type world struct {
	*testing.T
	server         *testpub.Server
	acme, atlas    *testpub.Signer
	config         gate.Options
	releases       int
	copied         value
	logDir, logKey string
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, server: testpub.NewServer(t)}
	w.acme, w.atlas = w.server.Publisher("acme.example"), w.server.Publisher("atlas.example")
	w.config.Verify.HTTPClient = w.server.Client()
	w.config.Keep = func(*catalog.Entry) bool { return false }
	return w
}

func (w *world) policy(rules string) {
	var err error
	w.config.Policy, err = policy.Parse([]byte("version: 1\n" + rules))
	testpub.WantError(w, err, "")
}

// judged is a report and, under a policy, the result that it belongs to.
type judged struct {
	*gate.Report
	result *gate.Result
}

// judge serves a manifest as acme.example's, and resolves that.
func (w *world) judge(manifest value) judged {
	w.Helper()
	w.server.Put(rootURL, string(manifest))
	return w.run("Acme.example")
}

func (w *world) run(names ...string) judged {
	w.Helper()
	var sources []gate.Source
	for _, name := range names {
		source := gate.Source{Name: name}
		if name == copyFile {
			source.Manifest = testpub.Parse(w, w.copied)
		}
		sources = append(sources, source)
	}
	if w.config.Policy == nil {
		report, err := gate.Verify(w.Context(), w.config, sources...)
		if err != nil {
			w.Fatal(err)
		}
		return judged{Report: report}
	}
	g, err := gate.New(w.config)
	if err != nil {
		w.Fatal(err)
	}
	result, err := g.Decide(w.Context(), sources...)
	if err != nil {
		w.Fatal(err)
	}
	return judged{result.Report, result}
}

func (w *world) filtered(manifest value) value {
	var out strings.Builder
	testpub.WantError(w, w.judge(manifest).result.WriteManifest(&out), "")
	return jsondoc.Of(testpub.Parse(w, value(out.String())))
}

func leaf(name string) value { return testpub.Entry("urn:air:"+name, "", "{}") }

// nest returns an entry for a manifest, which is served at url or else inline.
func (w *world) nest(name, url string, manifest value) value {
	w.server.Put(url, string(manifest))
	return testpub.Entry("urn:air:acme.example:"+name, url, manifest).SetText("type", "application/ai-catalog+json")
}

// want compares each entry's name, status or reason, and decision.
func (w *world) want(r judged, want ...string) {
	w.Helper()
	var got []string
	for _, e := range r.Entries {
		status := string(e.Reason)
		if status == "" {
			status = string(e.Status)
		}
		got = append(got, strings.TrimSpace(e.Identifier[strings.LastIndex(e.Identifier, ":")+1:]+" "+status+" "+e.Decision))
	}
	if !slices.Equal(got, want) {
		w.Errorf("got %q\nwant %q", got, want)
	}
}

func TestNestedManifestsLendNoAuthority(t *testing.T) {
	for _, url := range []string{"", teamURL} {
		w := newWorld(t)
		team := testpub.Manifest(w.acme.Sign(aic, leaf("acme.example:signed")), leaf("acme.example:bare"), w.acme.Sign(aic, leaf("atlas.example:squatted")))
		root := w.acme.Snapshot(testpub.Manifest(w.acme.Sign(aic, w.nest("team", url, team)), w.acme.Sign(aic, leaf("acme.example:last"))))
		r := w.judge(root)
		w.want(r, "team verified", "signed verified", "bare unsigned", "squatted unsigned", "last verified")
		if *r.Entries[1].Document != 1 || r.Status() != verify.Invalid {
			t.Errorf("document %d, status %s", *r.Entries[1].Document, r.Status())
		}
		w.policy("rules: [{}]")
		inner, last := slices.Collect(team.Get("entries").Elements())[0], slices.Collect(root.Get("entries").Elements())[1]
		if got := w.filtered(root).Get("entries").Compact(); got != jsondoc.Array(inner, last) {
			t.Errorf("children do not take their parent's place: %s", got)
		}
		// Only a snapshot over the child's own bytes is the child's.
		w.policy("rules: [require: {snapshot: true}]")
		if allowed := w.judge(root).Entries[1].Decision == "allow"; allowed != (url == "") {
			t.Errorf("at %q the child is allowed: %v", url, allowed)
		}
	}
}

func TestWhenANestedManifestIsOpened(t *testing.T) {
	w := newWorld(t)
	parent := w.nest("team", teamURL, testpub.Manifest(w.atlas.Sign(aic, leaf("atlas.example:maps"))))
	signed := w.acme.Sign(aic, parent)
	w.policy("rules: [{}]\ndeny: [match: {tags: old}]")
	w.want(w.judge(testpub.Manifest(signed.Set("x", "1"))), "team entry_modified deny")
	w.want(w.judge(testpub.Manifest(parent.Set("tags", `["old"]`))), "team unsigned deny")
	w.want(w.judge(w.acme.Snapshot(testpub.Manifest(signed)).Set("x", "1")), "team artifact_unchecked deny")
	if n := w.server.Count(teamURL); n != 0 {
		t.Errorf("%d requests for a manifest that is not to be opened", n)
	}
	w.want(w.judge(testpub.Manifest(parent)), "team unsigned deny", "maps verified allow")
	w.server.Put("https://acme.example/report", "other")
	w.want(w.judge(testpub.Manifest(w.acme.Sign(aic, parent, testpub.Attestation("A", "https://acme.example/report", "report")))), "team attestation_mismatch deny")

	w.server.Put(teamURL, string(testpub.Manifest(w.atlas.Sign(aic, leaf("atlas.example:swapped")))))
	w.want(w.judge(testpub.Manifest(signed)), "team artifact_mismatch deny")
	w.want(w.judge(testpub.Manifest(parent)), "team unsigned deny")
	w.want(w.judge(testpub.Manifest(w.acme.Sign(aic, w.nest("team", teamURL, "{}")))), "team entry_malformed deny")
}

func TestNestingLimits(t *testing.T) {
	w := newWorld(t)
	w.config.Verify.AllowUnpinned = true
	wantRefusal := func(r judged, documents int, message string) {
		t.Helper()
		if last := r.Entries[len(r.Entries)-1]; len(r.Documents) != documents || !strings.Contains(last.Message, message) || r.Status() == verify.Verified {
			t.Errorf("%d documents, status %s, and last %+v", len(r.Documents), r.Status(), last.Verdict)
		}
	}
	manifest := testpub.Manifest(w.acme.Sign(aic, leaf("acme.example:deep")))
	for depth := 1; depth <= 5; depth++ {
		manifest = testpub.Manifest(w.acme.Sign(aic, w.nest("n", "", manifest)))
		if r := w.judge(manifest); depth == 5 {
			wantRefusal(r, 5, "nesting depth limit of 4")
		} else if r.Status() != verify.Verified {
			t.Errorf("depth %d is refused", depth)
		}
	}

	var many []value
	for i := range 101 {
		many = append(many, w.acme.Sign(aic, w.nest(fmt.Sprint(i), "", testpub.Manifest())))
	}
	wantRefusal(w.judge(testpub.Manifest(many...)), 101, "nested manifests limit of 100")

	link := func(url string) value { return w.acme.Sign(catalog.ARD, w.nest("n", url, "").Without("digest")) }
	root, back := testpub.Manifest(link(teamURL)), testpub.Manifest(link(rootURL))
	w.server.Put(teamURL, string(back))
	wantRefusal(w.judge(root), 2, "cycle")

	defer func(entries, claims limit.Count) { limit.Entries, limit.Claims = entries, claims }(limit.Entries, limit.Claims)
	pair := testpub.Manifest(w.acme.Sign(aic, leaf("acme.example:a")), w.acme.Sign(aic, leaf("acme.example:b")))
	twice := testpub.Manifest(w.acme.Sign(aic, w.nest("outer", "", testpub.Manifest(w.acme.Sign(aic, w.nest("inner", "", pair))))))
	limit.Claims.Max = 2
	wantRefusal(w.judge(twice), 2, "trust manifests and attestations per manifest limit")
	limit.Entries.Max = 2
	wantRefusal(w.judge(twice), 2, "entries per manifest limit")

	defer func(was limit.Size) { limit.Retained = was }(limit.Retained)
	limit.Retained.Max = 1 << 10
	wantRefusal(w.judge(testpub.Manifest(w.acme.Sign(aic, w.nest("n", teamURL, testpub.Manifest().SetText("x", strings.Repeat("a", 2<<20)))))), 1, "retained bytes limit")
}

func TestAnArtifactThatCannotBeKeptIsNotAllowed(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [{}]")
	w.config.Keep = func(*catalog.Entry) bool { return true }
	defer func(was limit.Size) { limit.Retained = was }(limit.Retained)
	limit.Retained.Max = 1
	large := testpub.Entry("urn:air:acme.example:a", "", jsondoc.String(strings.Repeat("a", 2<<20)))
	w.want(w.judge(testpub.Manifest(w.acme.Sign(aic, large))), "a not_verified deny")
}

func TestSignersAreCountedAcrossNesting(t *testing.T) {
	w := newWorld(t)
	w.config.Verify.MaxSigners = 1
	team := testpub.Manifest(w.atlas.Sign(aic, leaf("atlas.example:maps")), w.acme.Sign(aic, leaf("acme.example:own")))
	w.want(w.judge(testpub.Manifest(w.acme.Sign(aic, w.nest("team", "", team)))), "team verified", "maps identity_unavailable", "own verified")
}

func TestFilteredDropsWhatDidNotVerify(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [{}]")
	signed := w.atlas.SignRelease(aic, w.acme.Sign(aic, leaf("acme.example:a")))
	forged := testpub.NewSigner(t, "atlas.example").SignRelease(aic, signed).Set("trustManifest", `{"attestations":[{"type":"SOC2"}]}`)
	root := w.acme.Snapshot(testpub.Manifest(forged, w.nest("again", "", testpub.Manifest(signed))))
	got := w.filtered(root)
	if want := testpub.Manifest(signed).Set("host", root.Get("host")); !jsondoc.Equal(got, want) {
		t.Errorf("got %s\nwant %s", got, want)
	}
}
