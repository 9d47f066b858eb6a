package sign_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign"
)

const withReport = `"trustManifest":{"attestations":[{"type":"SOC2","uri":"` + reportURL + `"}]}`

func sum(content string) string { return string(catalog.Sum([]byte(content))) }

// local returns options under which a URL is a file.
func (w *world) local(url, content string) sign.Options {
	path := filepath.Join(w.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		w.Fatal(err)
	}
	config := w.server.Config()
	config.Maps = []fetch.Map{must(fetch.NewMap(url, path))}
	o := w.as(w.acme, sign.Options{})
	o.HTTPClient = fetch.NewClient(config)
	return o
}

func TestChangedBytesFromTheNetworkNeedRepin(t *testing.T) {
	for url, path := range map[string]string{weatherURL: "entries/0/digest", reportURL: "entries/0/trustManifest/attestations/0/digest"} {
		w := newWorld(t)
		m, _ := w.sign(manifest(withReport), sign.Options{})
		w.server.Put(url, "changed")
		w.refuse(m, sign.Options{AllowUnpinned: true, Force: true}, problem.Refused, "option Repin")
		repinned, _ := w.sign(m, sign.Options{Repin: true})
		w.is(repinned, path, sum("changed"))
		w.verified(repinned)

		w.server.Handle(url, func(rw http.ResponseWriter, r *http.Request) {
			http.Redirect(rw, r, "https://acme.example/file", http.StatusFound)
		})
		w.refuse(m, w.local("https://acme.example/file", "chosen by the server"), problem.Refused, "option Repin")

		w.server.Handle(url, nil)
		kept, notes := w.sign(m, sign.Options{AllowUnpinned: true})
		w.equal(string(kept), string(m))
		w.contains(notes, "unchecked")
	}
}

func TestChangedLocalBytesArePinnedAnew(t *testing.T) {
	w := newWorld(t)
	m, _ := w.sign(manifest(withReport), sign.Options{})
	same, notes := w.sign(m, w.local(weatherURL, "changed"))
	w.is(same, "entries/0/digest", sum("changed"))
	w.contains(notes, "warning: the artifact changed and is pinned anew, but its version is still 1")

	_, notes = w.sign(edit(m, "version", `"2"`), w.local(weatherURL, "changed"))
	w.equal(notes, "pinned the artifact of the new version\n")

	m, notes = w.sign(m, w.local(reportURL, "changed"))
	w.is(m, "entries/0/trustManifests/0/attestations/0/size", "7")
	w.contains(notes, "warning: attestation SOC2 changed")
}

func TestADigestKeepsItsAlgorithm(t *testing.T) {
	w := newWorld(t)
	m, _ := w.sign(manifest(`"digest":"sha512:`+strings.Repeat("0", 128)+`"`), sign.Options{Repin: true})
	w.contains(at(m, "entries/0/digest").Text(), "sha512:")
	w.verified(m)
	w.refuse(manifest(`"trustManifest":{"attestations":[{"type":"a","uri":"data:,x","digest":"md5:00"}]}`), sign.Options{}, problem.BadInput, "md5:00")
}

func TestUnpinned(t *testing.T) {
	w := newWorld(t)
	pinned, _ := w.sign(manifest(withReport), sign.Options{})
	asked := w.server.Count(weatherURL)
	m, notes := w.sign(pinned, sign.Options{Unpinned: []string{weather}, ReleaseOnly: true})
	if w.server.Count(weatherURL) != asked {
		t.Error("fetched an entry that was listed as unpinned")
	}
	w.contains(notes, "removed its digest")
	w.equal(w.verified(m), "ard, snapshot")
	w.is(m, "entries/0/trustManifest/subject/url", weatherURL)
	w.is(m, "entries/0/trustManifest/attestations/0/digest", sum("report"))

	w.server.Handle(reportURL, nil)
	w.refuse(manifest(withReport), sign.Options{}, problem.Unavailable, "attest option Content")
	w.server.Handle(weatherURL, nil)
	w.refuse(manifest(""), sign.Options{}, problem.Unavailable, "option AllowUnpinned")
	w.refuse(manifest(""), sign.Options{AllowUnpinned: true, Formats: []catalog.Format{catalog.AICatalog}}, problem.BadInput, "add ard")
	m, notes = w.sign(manifest(withReport), sign.Options{AllowUnpinned: true})
	w.equal(w.verified(m), "ard, snapshot")
	w.contains(notes, "warning: attestation SOC2 is unpinned")
}

func TestEachURLIsFetchedOnce(t *testing.T) {
	w := newWorld(t)
	entry := at(manifest(withReport), "entries/0")
	must(w.try(testpub.Manifest(entry, entry.SetText("version", "2"), entry.SetText("version", "3")), sign.Options{}))
	if got := w.server.Requests(); len(got) != 3 {
		t.Errorf("requests: %q", got)
	}
}

func TestInlineDataIsPinnedCanonically(t *testing.T) {
	w := newWorld(t)
	const attestations = `"trustManifest":{"attestations":[{"type":"a","uri":"data:;base64,aGk="},{"type":"b","url":"https://acme.example/b"}]}`
	m, _ := w.sign(edit(manifest(`"data":{"b": 1.0, "a": "\u0041"},`+attestations), "url", jsondoc.Absent), sign.Options{})
	w.is(m, "entries/0/digest", sum(`{"a":"A","b":1}`))
	w.is(m, "entries/0/trustManifest/attestations/0/digest", sum("hi"))
	w.is(m, "entries/0/trustManifest/attestations/1", `{"type":"b","url":"https://acme.example/b"}`)
}
