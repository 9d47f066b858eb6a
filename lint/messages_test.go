package lint

import (
	"net/http"
	"testing"
)

func TestAFirewallFindingSaysWhoGetsWhat(t *testing.T) {
	for want, programs := range map[string]http.HandlerFunc{
		"a program gets status 403":                 status(403),
		"a program gets a page that is no manifest": serve("<html>Just a moment"),
	} {
		w := newWorld(t)
		browsers := serve(w.release(w.signed("")))
		w.Handle(wellKnown, func(rw http.ResponseWriter, r *http.Request) {
			if r.UserAgent() == browserAgent {
				browsers(rw, r)
			} else {
				programs(rw, r)
			}
		})
		wantText(t, w.domain("error not_found "+wellKnown, "warning crawler_blocked "+wellKnown), want)
	}
}

func TestAMissingMemberIsCalledMissing(t *testing.T) {
	var version, queries list
	version.specVersion("/specVersion", "")
	wantText(t, &Report{Findings: version}, `AI Catalog requires "specVersion"`)
	queries.queries("/entries/0/representativeQueries", "[]")
	wantText(t, &Report{Findings: queries}, "with no representative queries")
}

func TestALinkUnderAnotherDomain(t *testing.T) {
	w := newWorld(t)
	link := w.nest(root(w.signed(""))).SetText("identifier", "urn:air:other.example:more").Without("trustManifests").Without("trustManifest")
	wantText(t, w.file(w.release(link), "warning publisher_foreign /entries/0/identifier"), "can sign for this link")
}
