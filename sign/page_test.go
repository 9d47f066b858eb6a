package sign_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign"
)

const (
	portal    = "https://acme.example/"
	plainPage = "<!doctype html><title>Acme</title>"
	password  = `<input name=p type="password">`
)

func serves(contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = io.WriteString(w, body)
	}
}

// A pageCase is what a server answers for a document. Where it is refused, want is the reason.
type pageCase struct {
	name, path, mediaType, redirect, servedAs, body, want string
}

var pageCases = []pageCase{
	{name: "by type", path: "r", mediaType: "application/pdf", body: plainPage, want: "not application/pdf"},
	{name: "by ending", path: "r.PDF?v=1", body: plainPage, want: "not a .PDF file"},
	{name: "after a prologue", path: "r.pdf", body: "\ufeff<?xml version=\"1.0\"?>\n<!-- a\nb --><html lang=en>", want: "HTML page"},
	{name: "a fragment", path: "r.pdf", servedAs: "text/html", body: "<h1>Members only</h1>", want: "HTML page"},
	{name: "a password field", path: "r", body: plainPage + password, want: "looks like a sign-in"},
	{name: "a title", path: "r", body: "<title>Log in to Acme</title>", want: "looks like a sign-in"},
	{name: "sent to a path", path: "r", mediaType: "text/html", redirect: portal + "users/sign_in?to=r", body: plainPage, want: "leads to a sign-in"},
	{name: "sent to a host", path: "r.html", redirect: "https://sso.acme.example/", body: plainPage, want: "leads to a sign-in"},
	{name: "sent to a form", path: "r.html", redirect: portal + "door", body: plainPage + password, want: "leads to a sign-in"},
	{name: "a bare demand", path: "r", servedAs: "text/html", body: "Please log in", want: "leads to a sign-in"},
	{name: "a form in place", path: "r.html", body: "<title>Sign in</title>" + password, want: "leads to a sign-in"},

	{name: "a page by type", path: "SECURITY.md", mediaType: "Text/HTML; charset=utf-8", body: plainPage + password},
	{name: "XHTML", path: "r", mediaType: "application/xhtml+xml", body: plainPage},
	{name: "a page by ending", path: "r.htm", mediaType: "application/octet-stream", body: plainPage},
	{name: "a page that moved", path: "r.html", redirect: portal + "authors/blog-index", body: plainPage},
	{name: "a page about sign-ins", path: "sso", mediaType: "text/html", redirect: portal + "sso/", body: "<title>SSO</title>"},
	{name: "a file behind auth", path: "r.pdf", redirect: portal + "auth/r.pdf", body: "%PDF-1.7"},
	{name: "Markdown", path: "r.md", body: `<!-- badges --><div align="center">`},
	{name: "XML", path: "r.xml", servedAs: "text/html", body: "<!-- generated --><bom/>"},
}

func (c pageCase) serve(w *world) {
	at := portal + strings.TrimSuffix(c.path, "?v=1")
	if c.redirect != "" {
		w.server.Handle(at, http.RedirectHandler(c.redirect, http.StatusFound).ServeHTTP)
		at, _, _ = strings.Cut(c.redirect, "?")
	}
	w.server.Handle(at, serves(c.servedAs, c.body))
}

func (c pageCase) attestation(digest string) jsondoc.Value {
	a := jsondoc.Absent.SetText("type", "SOC2").SetText("uri", portal+c.path)
	a = a.SetText("mediaType", c.mediaType).SetText("digest", digest)
	return manifest(`"trustManifest":{"attestations":[` + string(a) + `]}`)
}

func (c pageCase) artifact(digest string) jsondoc.Value {
	m := edit(manifest(""), "url", jsondoc.String(portal+c.path))
	m = edit(m, "type", jsondoc.String("application/octet-stream"))
	if c.mediaType != "" {
		m = edit(m, "type", jsondoc.String(c.mediaType))
	}
	if digest != "" {
		m = edit(m, "digest", jsondoc.String(digest))
	}
	return m
}

func (c pageCase) attest(w *world, o sign.AttestOptions) error {
	o.Entry, o.Type, o.MediaType, o.HTTPClient = weather, "SOC2", c.mediaType, w.server.Client()
	if !o.Inline {
		o.URI = portal + c.path
	}
	_, err := sign.Attest(w.Context(), testpub.Parse(w, manifest("")), o)
	return err
}

func (c pageCase) expect(w *world, err error) {
	w.Helper()
	switch {
	case c.want == "" && err != nil:
		w.Errorf("refused: %v", err)
	case c.want == "":
	case problem.KindOf(err) != problem.Refused || !strings.Contains(err.Error(), c.want):
		w.Errorf("got %v, want a refusal with %q", err, c.want)
	case strings.Contains(problem.HintOf(err), "Repin"),
		strings.Contains(problem.HintOf(err), "text/html") == (c.want == "leads to a sign-in"):
		w.Errorf("the hint is %q", problem.HintOf(err))
	}
}

func TestAPageIsPinnedOnlyWhereOneIsMeant(t *testing.T) {
	for _, c := range pageCases {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			c.serve(w)
			c.expect(w, c.attest(w, sign.AttestOptions{}))
			for _, old := range []string{"", sum("the report")} {
				manifests := []jsondoc.Value{c.artifact(old)}
				if old == "" {
					manifests = append(manifests, c.attestation(old))
				}
				for _, m := range manifests {
					_, err := w.try(m, sign.Options{Repin: old != "" && c.want == ""})
					c.expect(w, err)
					_, err = w.try(m, sign.Options{Repin: true, AllowUnpinned: true})
					c.expect(w, err)
				}
			}
		})
	}
}

func TestAPageInAReportsPlaceStopsNothingAndIsNotPinned(t *testing.T) {
	const digest = "entries/0/trustManifest/attestations/0/digest"
	cases := []pageCase{
		{name: "undeclared", path: "r", body: plainPage},
		{name: "a login for a web page", path: "r.html", body: "<title>Log in</title>"},
	}
	for _, c := range pageCases {
		if c.want != "" {
			cases = append(cases, c)
		}
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			c.serve(w)
			for _, repin := range []bool{false, true} {
				signed, notes := w.sign(c.attestation(sum("the report")), sign.Options{Repin: repin})
				w.is(signed, digest, sum("the report"))
				w.contains(notes, "warning: kept the digest of attestation SOC2")
			}
		})
	}

	// A page that may be the report itself is pinned anew only when that is asked for.
	for _, c := range []pageCase{{path: "r.html", body: plainPage}, {path: "r", servedAs: "text/html", body: "<app-root>"}} {
		w := newWorld(t)
		c.serve(w)
		signed, _ := w.sign(c.attestation(sum("the report")), sign.Options{})
		w.is(signed, digest, sum("the report"))
		signed, _ = w.sign(signed, sign.Options{Repin: true})
		w.is(signed, digest, sum(c.body))
	}
}

func TestAPageThatNothingDeclaresReplacesNoDocument(t *testing.T) {
	w := newWorld(t)
	c := pageCase{path: "report", body: plainPage, want: "nothing says that it should be"}
	c.serve(w)
	c.expect(w, c.attest(w, sign.AttestOptions{}))
	_, err := w.try(c.artifact(sum("the report")), sign.Options{Repin: true})
	c.expect(w, err)
	for _, build := range []func(string) jsondoc.Value{c.attestation, c.artifact} {
		w.sign(build(""), sign.Options{})
		w.sign(build(sum("the earlier page")), w.local(portal+c.path, plainPage))
	}
}

func TestASavedPageIsNoCopyOfAReport(t *testing.T) {
	w := newWorld(t)
	for _, inline := range []bool{false, true} {
		for _, c := range []pageCase{
			{path: "r", mediaType: "application/pdf", body: plainPage, want: "not application/pdf"},
			{path: "r", body: plainPage + password, want: "looks like a sign-in"},
			{path: "r", body: plainPage},
		} {
			c.expect(w, c.attest(w, sign.AttestOptions{Content: strings.NewReader(c.body), Inline: inline}))
		}
	}
}
