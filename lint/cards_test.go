package lint

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

func TestCards(t *testing.T) {
	w := newWorld(t)
	for artifact, want := range map[value]string{
		`{"endpoint":"https://acme.example/mcp","version":"v2.0"}`:                 "",
		`{"endpoint":"https://acme.example/mcp","version":"2.0.1"}`:                "warning card_version",
		`{"name":"weather","websiteUrl":"https://acme.example/"}`:                  "warning endpoint_missing",
		`{"endpoint":"http://localhost:3000/mcp"}`:                                 "warning endpoint_local",
		`{"remotes":[{"url":"https://acme.example/mcp"},{"url":"/<t>"}]}`:          "warning endpoint_invalid",
		`{"remotes":[{"url":"https://acme.example/{t}"}]}`:                         "",
		`{"packages":[{"registryType":"npm","identifier":"a","version":"2.0.0"}]}`: "",
		`{"endpoint":"https://acme.example/","packages":[{"version":"$V"}]}`:       "error version_placeholder",
		`[]`: "error card_invalid",
	} {
		at := func(member string, before ...string) []string {
			if want == "" {
				return before
			}
			return append(before, want+" /entries/0/"+member)
		}
		pinned := value(`{"version":"2.0.0"}`).SetText("digest", string(catalog.Sum([]byte(artifact))))
		w.Put(cardURL, string(artifact))
		w.Handle(wellKnown, serve(w.release(w.signed(pinned))))
		w.domain(at("url")...)

		// Most sites sign and pin nothing.
		const notSigned = "warning identity_missing /entries/0/trustManifest"
		w.Handle(wellKnown, serve(root(entry(`{"version":"2.0.0","digest":null}`))))
		w.domain(at("url", notSigned)...)
		w.file(root(entry(`{"version":"2.0.0","digest":null,"url":null,"data":`+artifact+`}`)), at("data", notSigned)...)
	}
}

func TestCardThatIsNoCard(t *testing.T) {
	w := newWorld(t)
	const notSigned = "warning identity_missing /entries/0/trustManifest"
	w.Handle(wellKnown, serve(root(entry(`{"digest":null}`))))
	w.Put(cardURL, "<html>")
	w.domain(notSigned, "warning url_html /entries/0/url", "error card_invalid /entries/0/url")

	large := weatherCard + strings.Repeat(" ", int(limit.Card.Max))
	w.Put(cardURL, large)
	wantText(t, w.domain(notSigned, "error card_invalid /entries/0/url"), limit.Card.Name)
	w.Handle(wellKnown, serve(w.release(w.signed(`{"digest":`+jsondoc.String(string(catalog.Sum([]byte(large))))+`}`))))
	wantText(t, w.domain("error card_invalid /entries/0/url"), limit.Card.Name)
}

func TestSignedLiveEndpoint(t *testing.T) {
	w := newWorld(t)
	w.Put(cardURL, "{}")
	w.Handle(wellKnown, serve(w.release(w.signer.Sign(catalog.ARD, entry(`{"digest":null}`)))))
	w.domain("warning artifact_unpinned /entries/0/digest")
	w.file(w.release(w.signer.Sign(catalog.ARD, entry(`{"digest":null,"url":"https://localhost/mcp"}`))),
		"warning artifact_unpinned /entries/0/digest", "warning endpoint_local /entries/0/url")
}

func TestAcceptIsSent(t *testing.T) {
	w := newWorld(t)
	w.Handle(wellKnown, serve(w.release(w.signed(""))))
	w.Handle(cardURL, func(rw http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Accept"), string(mediatype.MCPCard)) {
			_, _ = io.WriteString(rw, weatherCard)
		}
	})
	w.domain()
}
