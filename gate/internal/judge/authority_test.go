package judge_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/verify"
)

const partnerURL = "https://atlas.example/ard.json"

// link serves a manifest at url, and returns an entry that points there with no digest.
func (w *world) link(name, url string, manifest value) value {
	return w.nest("", url, manifest).SetText("identifier", "urn:air:"+name).Without("digest")
}

func (w *world) fail(url string) {
	w.server.Handle(url, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
}

func TestASnapshotNeedsAChainFromTheResolvedRoot(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [require: {snapshot: true}]")
	theirs := w.atlas.Snapshot(testpub.Manifest(w.atlas.Sign(aic, leaf("atlas.example:maps"))))
	wantMaps := func(root value, want string) {
		t.Helper()
		entries := w.judge(root).Entries
		if last := entries[len(entries)-1]; !strings.HasSuffix(last.Identifier, "maps") || string(last.DenialReason) != want {
			t.Errorf("got %s %q (%s), want %q", last.Identifier, last.DenialReason, last.Denial, want)
		}
	}

	for _, link := range []value{w.nest("all", "", theirs), w.nest("all", teamURL, theirs), w.link("atlas.example:all", partnerURL, theirs)} {
		wantMaps(w.acme.Snapshot(testpub.Manifest(link)), "")
		wantMaps(testpub.Manifest(link), "snapshot_required")
	}

	// An unsigned manifest on the way, which anyone at its host may have written.
	between := testpub.Manifest(w.nest("", "", theirs).SetText("identifier", "urn:air:atlas.example:all"))
	wantMaps(w.acme.Snapshot(testpub.Manifest(w.link("atlas.example:between", partnerURL, between))), "snapshot_required")
	// A signer that neither the link nor its URL names.
	wantMaps(w.acme.Snapshot(testpub.Manifest(w.link("shop.example:all", "https://shop.example/a", theirs))), "snapshot_required")

	// A manifest that is named by its URL has no root to lead from.
	w.server.Put(teamURL, string(between))
	w.want(w.run(teamURL), "all unsigned deny", "maps verified allow")
}

func TestStrippingALinksDeniedTagBreaksTheChain(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [require: {snapshot: true}]\ndeny: [match: {tags: beta}]")
	link := w.nest("labs", teamURL, w.acme.Snapshot(testpub.Manifest(w.acme.Sign(aic, leaf("acme.example:trial")))))
	w.want(w.judge(w.acme.Snapshot(testpub.Manifest(link.Set("tags", `["beta"]`)))), "labs unsigned deny")
	w.want(w.judge(testpub.Manifest(link)), "labs unsigned deny", "trial snapshot_required deny")
}

func TestOwnEntriesUnderAPartnerDoNotCount(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [{}]")
	old, maps := w.acme.Sign(aic, leaf("acme.example:old")), w.atlas.Sign(aic, leaf("atlas.example:maps"))
	both := testpub.Manifest(old, maps)
	const cdn = "https://cdn.example/acme.json"
	for name, c := range map[string]struct {
		link   func() value
		counts bool
	}{
		"a partner's":             {func() value { return w.link("atlas.example:all", partnerURL, both) }, false},
		"under acme's name":       {func() value { return w.link("acme.example:all", partnerURL, both) }, false},
		"acme's old root":         {func() value { return w.link("acme.example:all", cdn, w.release(w.acme, rootURL, both)) }, false},
		"a partner's subdomain":   {func() value { return w.link("p.acme.example:all", "https://p.acme.example/a", both) }, false},
		"signed by the partner":   {func() value { return w.link("acme.example:all", cdn, w.release(w.atlas, cdn, both)) }, false},
		"pinned":                  {func() value { return w.nest("all", partnerURL, both) }, true},
		"on acme's site":          {func() value { return w.link("atlas.example:all", "https://www.acme.example/a", both) }, true},
		"on acme's subdomain":     {func() value { return w.link("acme.example:all", "https://api.acme.example/a", both) }, true},
		"signed for another host": {func() value { return w.link("acme.example:all", cdn, w.release(w.acme, cdn, both)) }, true},
	} {
		want := "old not_published deny"
		if c.counts {
			want = "old verified allow"
		}
		t.Log(name)
		w.want(w.judge(testpub.Manifest(c.link())), "all unsigned deny", want, "maps verified allow")
	}

	// Nothing below the partner's document counts, even if it leads back to acme's site.
	back := testpub.Manifest(w.link("acme.example:back", teamURL, both), w.nest("inline", "", both).SetText("identifier", "urn:air:atlas.example:inline"))
	w.want(w.judge(testpub.Manifest(w.link("atlas.example:all", partnerURL, back))),
		"all unsigned deny", "back not_published deny", "inline unsigned deny", "old not_published deny", "maps verified allow")

	// Under a third party's index, each entry stands on its own signature, if its publisher has no manifest.
	w.server.Handle(rootURL, nil)
	w.server.Put("https://index.example/a", string(testpub.Manifest(w.link("atlas.example:all", partnerURL, both))))
	w.want(w.run("https://index.example/a"), "all unsigned deny", "old verified allow", "maps verified allow")
}

func TestADomainThatSignedNothingIsNamed(t *testing.T) {
	w := newWorld(t)
	foreign := w.atlas.Sign(aic, leaf("atlas.example:maps"))
	for manifest, warns := range map[value]bool{
		testpub.Manifest(foreign):                                           true,
		w.acme.Snapshot(testpub.Manifest(foreign)):                          false,
		testpub.Manifest(foreign, w.acme.Sign(aic, leaf("acme.example:a"))): false,
	} {
		if got := w.judge(manifest).Warnings; (len(got) == 1 && strings.Contains(got[0], "acme.example signed nothing")) != warns {
			t.Errorf("warnings %q for %s", got, manifest)
		}
	}
}

func TestANestedOutageIsNoAnswer(t *testing.T) {
	w := newWorld(t)
	root := w.acme.Snapshot(testpub.Manifest(w.link("atlas.example:all", partnerURL, "")))
	w.fail(partnerURL)
	r := w.judge(root)
	if w.want(r, "all artifact_unavailable"); r.Status() != verify.Inconclusive || strings.Contains(r.Entries[0].Message, "signed nothing") {
		t.Errorf("%s: %s", r.Status(), r.Entries[0].Message)
	}
	w.policy("rules: [{}]")
	if !w.judge(root).result.Incomplete {
		t.Error("the result is called complete")
	}
	w.server.Put(partnerURL, string(testpub.Manifest()))
	if w.judge(root).result.Incomplete {
		t.Error("the result is called incomplete")
	}
}

func TestAnInlineManifestMustMatchItsDigest(t *testing.T) {
	w := newWorld(t)
	link := w.nest("team", "", testpub.Manifest(w.acme.Sign(aic, leaf("acme.example:a"))))
	w.want(w.judge(testpub.Manifest(link.SetText("digest", string(catalog.Sum(nil))))), "team unsigned")
}

func TestANewerSpecVersionIsNamed(t *testing.T) {
	w := newWorld(t)
	for version, warnings := range map[string]int{"0.9": 0, "1.7": 0, "2.0": 1} {
		root := w.acme.Snapshot(testpub.Manifest(w.acme.Sign(aic, leaf("acme.example:a"))).SetText("specVersion", version))
		if r := w.judge(root); len(r.Warnings) != warnings || r.Status() != verify.Verified {
			t.Errorf("%s: %s, %q", version, r.Status(), r.Warnings)
		}
	}
}
