package lint

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	wellKnown = site + discover.ARDPath
	older     = site + discover.AICatalogPath
)

// serve answers with a manifest as a good server does, but for these header names and values.
func serve(manifest value, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
		w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		_, _ = io.WriteString(w, string(manifest))
	}
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func (w *world) domain(want ...string) *Report {
	w.t.Helper()
	r, err := Domain(w.t.Context(), "acme.example", w.opts)
	return w.expect(r, err, want)
}

func TestHeaders(t *testing.T) {
	w := newWorld(t)
	m := w.release(w.signed(""))
	w.Handle(wellKnown, serve(m))
	w.domain()
	w.Handle(wellKnown, serve(m, "Content-Type", "application/ai-catalog+json", "Access-Control-Allow-Origin", "*"))
	w.domain()
	w.Handle(wellKnown, serve(m, "Content-Type", "text/plain", "Access-Control-Allow-Origin", site))
	want := []string{"warning content_type " + wellKnown, "warning cors_missing " + wellKnown}
	w.domain(want...)
	r, err := URL(t.Context(), wellKnown, w.opts)
	w.expect(r, err, want)
}

func TestAnArtifactThatIsNotMappedIsUnchecked(t *testing.T) {
	w := newWorld(t)
	dir := t.TempDir()
	testpub.WantError(t, os.WriteFile(filepath.Join(dir, "ard.json"), []byte(w.release(w.signed(""))), 0o600), "")
	testpub.WantError(t, os.WriteFile(filepath.Join(dir, "did.json"), []byte(w.signer.Document()), 0o600), "")
	mapped, err := fetch.NewMap(site+"/.well-known/", dir)
	testpub.WantError(t, err, "")
	w.opts.Verify.HTTPClient = fetch.NewClient(fetch.Config{Offline: true, Maps: []fetch.Map{mapped}})
	r, err := URL(t.Context(), wellKnown, w.opts)
	w.expect(r, err, []string{"warning unchecked /entries/0/url"})
}

func TestRoutes(t *testing.T) {
	w := newWorld(t)
	w.Put(site+"/*", "<html>")
	if r := w.domain("error not_found " + wellKnown); !strings.Contains(r.Findings[0].Fix, "every path with HTML") {
		t.Errorf("the fix is %q", r.Findings[0].Fix)
	}
	w.Put(site+"/", `<script type="application/ld+json">`+string(w.signed(""))+`</script>`)
	w.domain("warning well_known_missing " + wellKnown)

	m := w.release(w.signed(""))
	w.Handle(older, serve(m))
	w.domain("warning well_known_missing " + wellKnown)
	w.Handle(wellKnown, serve(with(m, `{"additionalSignatures":[]}`)))
	w.domain()
	w.Handle(wellKnown, serve(w.release(w.signed(`{"version":"2"}`))))
	if r := w.domain("warning manifests_disagree " + older); !strings.Contains(r.Findings[0].Message, "/entries/0/version") {
		t.Errorf("the message is %q", r.Findings[0].Message)
	}
}

func TestWhatCannotBeLinted(t *testing.T) {
	w := newWorld(t)
	w.Put(wellKnown, `{"entries":[`)
	if _, err := Domain(t.Context(), "acme.example", w.opts); err == nil || problem.KindOf(err) != problem.BadInput {
		t.Errorf("unreadable: got %v", err)
	}
	if _, err := Domain(t.Context(), "acme.example", offline()); err == nil || problem.KindOf(err) != problem.Unavailable {
		t.Errorf("unreachable: got %v", err)
	}
}

func TestFirewall(t *testing.T) {
	w := newWorld(t)
	m := w.release(w.signed(""))
	split := func(word string, those, others http.HandlerFunc) {
		w.Handle(wellKnown, func(rw http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.UserAgent(), word) {
				those(rw, r)
			} else {
				others(rw, r)
			}
		})
	}
	for _, crawlers := range []http.HandlerFunc{status(403), serve("<html>Just a moment"), serve(root())} {
		split("GPTBot", crawlers, serve(m))
		w.domain("warning crawler_blocked " + wellKnown)
	}
	split("Mozilla", serve(m), status(403))
	w.domain("error not_found "+wellKnown, "warning crawler_blocked "+wellKnown)
	w.Handle(older, serve(m))
	w.domain("warning well_known_missing "+wellKnown, "warning crawler_blocked "+wellKnown)
}

func TestDocuments(t *testing.T) {
	w := newWorld(t)
	const reportURL, at = site + "/soc2", " /entries/0/trustManifests/0/attestations/0/"
	w.Handle(wellKnown, serve(w.release(w.signed("", testpub.Attestation("SOC2", reportURL, "report")))))
	w.domain("error url_dead" + at + "uri")
	w.Handle(reportURL, status(401))
	w.domain("warning url_restricted" + at + "uri")
	w.Put(reportURL, "<!doctype html><title>Sign in</title>")
	w.domain("warning url_restricted" + at + "uri")
	w.Put(reportURL, "edited")
	w.domain("error digest_drifted" + at + "digest")
	w.Put(reportURL, "report")
	w.domain()

	w.Put(cardURL, "<html>")
	w.domain("warning url_html /entries/0/url", "error digest_drifted /entries/0/digest")
	w.Handle(cardURL, status(403))
	w.domain("error url_restricted /entries/0/url")
	w.Handle(cardURL, status(500))
	w.domain("error url_dead /entries/0/url")
}

func TestALiveEndpointIsNotReadToItsEnd(t *testing.T) {
	w := newWorld(t)
	w.Handle(wellKnown, serve(root(entry(`{"digest":null}`), entry(`{"digest":null,"version":"2"}`))))
	w.Handle(cardURL, func(rw http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(rw).Flush()
		<-r.Context().Done()
	})
	w.domain("warning identity_missing /entries/0/trustManifest", "warning identity_missing /entries/1/trustManifest")
	if got := w.Count(cardURL); got != 1 {
		t.Errorf("%d requests for one URL", got)
	}
}

func TestManifestsNestedByURL(t *testing.T) {
	w := newWorld(t)
	const childURL = site + "/more.json"
	link := func(url string) value {
		return w.signer.Sign(catalog.ARD, entry(`{"type":"application/ai-catalog+json","digest":null}`).SetText("url", url))
	}
	w.Handle(wellKnown, serve(w.release(link(childURL))))
	r := w.domain("warning artifact_unpinned /entries/0/digest", "error url_dead /entries/0/url")
	wantText(t, r, "the nested manifest is unavailable")
	w.Put(childURL, string(root(link(wellKnown))))
	w.domain("warning artifact_unpinned /entries/0/digest",
		"warning artifact_unpinned "+childURL+"#/entries/0/digest", "error nested_invalid "+childURL+"#/entries/0")
}

func TestNestedManifestsShareOneBudget(t *testing.T) {
	const links, size, room = 8, 1 << 20, 3
	defer func(was limit.Size) { limit.Retained = was }(limit.Retained)
	limit.Retained.Max = room*size + size/2

	var bomb bytes.Buffer
	zipper := gzip.NewWriter(&bomb)
	_, err := io.WriteString(zipper, string(root())+strings.Repeat(" ", size))
	testpub.WantError(t, errors.Join(err, zipper.Close()), "")

	w := newWorld(t)
	var entries []value
	for i := range links {
		url := fmt.Sprintf("%s/more%d.json", site, i)
		w.Handle(url, serve(value(bomb.String()), "Content-Encoding", "gzip"))
		link := entry(`{"type":"application/ai-catalog+json","digest":null}`).SetText("url", url)
		entries = append(entries, link.SetText("identifier", fmt.Sprint("urn:air:acme.example:more", i)))
	}
	w.Handle(wellKnown, serve(root(entries...)))
	r, err := Domain(t.Context(), "acme.example", w.opts)
	testpub.WantError(t, err, "")

	opened, refused := 0, 0
	for _, f := range r.Findings {
		switch {
		case f.Code == "entries_empty":
			opened++
		case f.Code == "nested_invalid" && strings.Contains(f.Message, "over the retained bytes limit"):
			refused++
		}
	}
	if opened != room || refused != links-room {
		t.Errorf("%d were opened and %d refused: %+v", opened, refused, r.Findings)
	}
}

func TestAnotherDomainsSnapshot(t *testing.T) {
	w := newWorld(t)
	m := with(root(w.signed("")), `{"host":{"displayName":"Other","identifier":"did:web:other.example"}}`)
	w.Handle(wellKnown, serve(w.Publisher("other.example").Snapshot(m)))
	w.domain("error operator_mismatch /signature")
}
