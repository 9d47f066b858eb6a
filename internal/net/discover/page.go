package discover

import (
	"bytes"
	"errors"
	"net/http"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A page is what a domain's front page says about manifests.
type page struct {
	fetch.Response
	base    string   // of the first <base>
	links   []link   // the <link> elements of either relation
	scripts []string // the JSON-LD blocks
}

func (s *search) fetchHome() *page {
	p := &page{}
	resp := s.get("/", "text/html, */*;q=0.1", func(body []byte) { p = parsePage(body) })
	if resp == nil {
		return p
	}
	p.Response = *resp
	if resp.Status == http.StatusOK && len(p.links)+len(p.headerLinks(relARD))+len(p.headerLinks(relAICatalog)) == 0 {
		s.noteMiss(s.origin+"/", errors.New(`no rel="ard" link in its headers or <head>`))
	}
	return p
}

// headerLinks returns the targets of a relation. A link with an anchor
// elsewhere is about another resource.
func (p *page) headerLinks(rel string) []string {
	var urls []string
	for _, field := range p.Header.Values("Link") {
		for _, l := range parseLinks(field) {
			if l.has(rel) && (l.anchor == "" || resolve(p.URL, l.anchor) == p.URL) {
				urls = append(urls, resolve(p.URL, l.target))
			}
		}
	}
	return urls
}

func (p *page) htmlLinks(rel string) []string {
	var urls []string
	base := resolve(p.URL, p.base)
	for _, l := range p.links {
		if l.has(rel) {
			urls = append(urls, resolve(base, l.target))
		}
	}
	return urls
}

// parsePage reads tokens and builds no tree, so its memory does not depend on
// how a page nests. Links count only before <body>, as ARD has it: what
// visitors write on a page should not choose the site's manifest.
func parsePage(body []byte) *page {
	body, _ = text.Decode(body)
	p := &page{}
	var inBody bool
	var templates int
	for z := html.NewTokenizer(bytes.NewReader(body)); ; {
		kind := z.Next()
		if kind == html.ErrorToken {
			return p
		}
		name, _ := z.TagName()
		tag, opens := atom.Lookup(name), kind == html.StartTagToken || kind == html.SelfClosingTagToken
		switch {
		case tag == atom.Template && opens:
			templates++
		case tag == atom.Template:
			templates = max(templates-1, 0)
		case !opens || templates > 0:
		case tag == atom.Body:
			inBody = true
		case tag == atom.Base && !inBody && p.base == "":
			p.base = attributes(z)["href"]
		case tag == atom.Link && !inBody:
			a := attributes(z)
			l := link{target: a["href"], rel: a["rel"]}
			if l.target != "" && (l.has(relARD) || l.has(relAICatalog)) {
				p.links = append(p.links, l)
			}
		case tag == atom.Script:
			if mediatype.Parse(attributes(z)["type"]) != "application/ld+json" {
				continue
			}
			content := z.Next()
			if content == html.TextToken {
				p.scripts = append(p.scripts, string(z.Text()))
			}
		}
	}
}

// attributes returns those that discovery reads. Of two with one name, the first counts.
func attributes(z *html.Tokenizer) map[string]string {
	all := map[string]string{}
	for more := true; more; {
		var key, value []byte
		key, value, more = z.TagAttr()
		switch name := string(key); name {
		case "href", "rel", "type":
			if _, seen := all[name]; !seen {
				all[name] = strings.TrimSpace(string(value))
			}
		}
	}
	return all
}
