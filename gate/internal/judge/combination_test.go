package judge_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	atlasURL   = "https://atlas.example/.well-known/ard.json"
	catalogURL = "https://acme.example/.well-known/ai-catalog.json"
)

func (w *world) redirect(from, to string) {
	w.server.Handle(from, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, to, http.StatusFound) })
}

func TestAFixedNestedManifestIsRemembered(t *testing.T) {
	for _, at := range []string{"", teamURL} {
		for _, name := range []string{"", teamURL} {
			t.Logf("at %q, named %q", at, name)
			w := newRememberingWorld(t)
			serve := func(team value) { w.judge(w.release(w.acme, rootURL, testpub.Manifest(w.nest("team", at, team)))) }
			old := w.release(w.acme, name, w.offering("b"))
			serve(w.release(w.acme, name, w.offering("c"), "acme.example:a"))
			w.want(w.file(w.offering("a")), "a withdrawn deny")
			serve(w.release(w.acme, name, w.offering("c")))
			w.want(w.file(w.offering("a")), "a verified allow")
			w.want(w.mirror(old), "b rolled_back deny")
		}
	}
}

func TestAWithdrawalThatIsNotRememberedStillCountsInItsRun(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [{}]")
	unsigned := testpub.Manifest(leaf("acme.example:a"))
	w.pin(w.release(w.acme, rootURL, unsigned))
	w.copied = unsigned
	withdrawing := w.release(w.acme, rootURL, testpub.Manifest(), "acme.example:a")
	w.server.Put(rootURL, string(withdrawing))
	w.fail(didURL)
	w.want(w.run(copyFile, "acme.example"), "a identity_unavailable deny")

	// Where no key can be had, anyone could have written that snapshot.
	w.server.Put(partnerURL, string(withdrawing))
	w.want(w.run(copyFile, partnerURL), "a unsigned allow")

	// A key that the lock refuses may be the publisher's new one.
	w.server.Put(rootURL, string(w.release(w.server.Publisher("acme.example"), rootURL, testpub.Manifest(), "acme.example:a")))
	w.want(w.run(copyFile, "acme.example"), "a withdrawn deny")
}

func TestReconsiderSeesAWithdrawnLink(t *testing.T) {
	w := newRememberingWorld(t)
	allowed := w.mirror(testpub.Manifest(w.nest("team", "", w.offering("a")))).result.Allowed
	w.judge(w.release(w.acme, rootURL, testpub.Manifest(), "acme.example:team"))
	g, _ := gate.New(w.config)
	still, refused := g.Reconsider(t.Context(), allowed...)
	if len(still) != 0 || len(refused) != 1 || refused[0].Cause != gate.Withdrawn {
		t.Errorf("%d allowed, and refused: %+v", len(still), refused)
	}
}

func TestAnOutageOfARouteReplacesNothing(t *testing.T) {
	w := newRememberingWorld(t)
	older := w.release(w.acme, catalogURL, w.offering("b"))
	root := w.release(w.acme, rootURL, w.offering("a"))
	newer := w.release(w.acme, catalogURL, w.offering("b"))
	w.judge(root)
	w.fail(rootURL)

	w.server.Put(catalogURL, string(older))
	r := w.run("acme.example")
	if w.want(r, "b manifest_unavailable deny"); !r.result.Refused[0].Outage {
		t.Error("it is not called an outage")
	}
	w.server.Put(catalogURL, string(newer))
	r = w.run("acme.example")
	if w.want(r, "b verified allow"); !r.result.Incomplete || len(r.Warnings) != 1 {
		t.Errorf("incomplete: %v, warnings: %q", r.result.Incomplete, r.Warnings)
	}
	w.want(w.judge(root), "a verified allow")

	// A site that always answers so has no such file.
	for _, target := range []string{rootURL, "http://acme.example/"} {
		w.redirect(rootURL, target)
		if w.run("acme.example").result.Incomplete {
			t.Errorf("a redirect to %s is called an outage", target)
		}
	}
}

func TestAManifestCannotShedItsLinkByMoving(t *testing.T) {
	const labsURL = "https://acme.example/labs.json"
	w := newWorld(t)
	w.policy("rules: [require: {snapshot: true}]\ndeny: [match: {tags: beta}]")
	labs := w.release(w.acme, labsURL, w.offering("trial"))
	w.want(w.judge(labs), "trial snapshot_required deny")

	denied := w.link("acme.example:labs", labsURL, labs).Set("tags", `["beta"]`)
	root := w.release(w.acme, rootURL, testpub.Manifest(denied, w.link("acme.example:team", teamURL, labs)))
	w.want(w.judge(root), "labs unsigned deny", "team unsigned deny", "trial snapshot_required deny")

	// A root may lie where a redirect leads, or be served by both well-known paths.
	w.redirect(rootURL, labsURL)
	w.want(w.run("acme.example"), "trial verified allow")
	w.want(w.judge(w.release(w.acme, catalogURL, w.offering("a"))), "a verified allow")
}

func TestOneVendorCannotReviveAnothersRelease(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [{}]")
	w.server.Put(atlasURL, string(w.offering("a 1", "a 2", "gone")))
	w.want(w.run("atlas.example"), "a verified allow", "a verified allow", "gone verified allow")

	w.server.Put(rootURL, string(w.offering("a 1")))
	r := w.run("atlas.example", "acme.example")
	w.want(r, "a verified allow", "a not_published deny", "gone not_published deny", "a verified allow")
	if newest := r.result.Newest(); len(newest) != 1 || newest[0].Version != "1" || newest[0].Source != "acme.example" {
		t.Errorf("%+v", newest)
	}

	w.fail(rootURL)
	r = w.run("atlas.example", "acme.example")
	if len(r.result.Allowed) != 0 || !r.result.Refused[0].Outage {
		t.Errorf("%d allowed, and refused: %+v", len(r.result.Allowed), r.result.Refused)
	}
}

func TestAnIndexYieldsThePublishersOwnCopy(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [{}]")
	listing := func(description string) value {
		return testpub.Manifest(w.acme.Sign(aic, leaf("acme.example:a").SetText("description", description)))
	}
	r := w.mirror(testpub.Manifest(
		w.link("atlas.example:all", partnerURL, listing("old")),
		w.link("acme.example:all", rootURL, listing("new")),
	))
	if allowed := r.result.Allowed; len(allowed) != 1 || value(allowed[0].JSON).Get("description").Text() != "new" {
		t.Errorf("%+v", allowed)
	}
}

func TestARedirectDoesNotMakeAPartnersManifestOwn(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [{}]")
	partners, own := w.link("atlas.example:all", teamURL, ""), w.link("acme.example:all", teamURL, "")
	w.server.Put(partnerURL, string(w.offering("a")))
	w.redirect(teamURL, partnerURL)
	w.want(w.judge(testpub.Manifest(partners)), "all unsigned deny", "a not_published deny")
	w.want(w.judge(testpub.Manifest(own)), "all unsigned deny", "a verified allow")
}

func TestASiteMayKeepItsManifestsTogetherElsewhere(t *testing.T) {
	const folder = "https://cdn.example/acme/"
	w := newWorld(t)
	w.policy("rules: [{}]")
	w.redirect(rootURL, folder+"ard.json")
	for url, want := range map[string]string{
		folder + "team.json":                  "a verified allow",
		folder + "../atlas/team.json":         "a not_published deny",
		"https://cdn.example/acme2/team.json": "a not_published deny",
	} {
		w.server.Put(folder+"ard.json", string(testpub.Manifest(w.link("acme.example:team", url, w.offering("a")))))
		w.want(w.run("acme.example"), "team unsigned deny", want)
	}
}

func TestSignedRedirectsDoNotGrowTheState(t *testing.T) {
	w := newRememberingWorld(t)
	path := filepath.Join(t.TempDir(), "ard.state")
	w.config.State, _ = gate.OpenState(path)
	root := w.release(w.acme, rootURL, w.offering("a"))
	for i := range 2 {
		target := fmt.Sprintf("https://cdn.example/ard.json?token=%d", i)
		w.server.Put(target, string(root))
		w.server.Put("https://cdn.example/ard.json", string(root))
		w.redirect(rootURL, target)
		w.want(w.run("acme.example"), "a verified allow")
	}
	if saved, _ := os.ReadFile(path); strings.Count(string(saved), `"issuedAt"`) != 1 {
		t.Errorf("%s", saved)
	}
}

func TestADenyOnTrialNamesTheManifestThatItWouldClose(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [{}]\ndeny: [{name: beta, mode: warn, match: {tags: beta}}]")
	link := w.link("acme.example:labs", teamURL, w.offering("a"))
	for tags, warnings := range map[value]int{`["beta"]`: 1, `["stable"]`: 0} {
		r := w.judge(testpub.Manifest(link.Set("tags", tags)))
		if w.want(r, "labs unsigned deny", "a verified allow"); len(r.Entries[0].Warnings) != warnings {
			t.Errorf("%s: %q", tags, r.Warnings)
		}
	}
}
