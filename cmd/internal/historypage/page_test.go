package historypage_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/html"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/historypage"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
)

const markup = `</td></table><img src=/loaded onerror='document.title=1'><script>document.title=2</script><a href=javascript:1>`

// render returns the page of two releases with markup wherever a publisher can put text.
func render(t *testing.T) string {
	log, acme := testlog.New(t), testpub.NewSigner(t, "acme.example")
	for _, suffix := range []string{"1", "2\u202e"} {
		card := jsondoc.Absent.SetText(markup, markup+suffix)
		log.Put([]byte(card))
		entry := testpub.Entry("urn:air:acme.example:"+markup+"\u202e", "https://acme.example/"+markup+suffix, card).
			SetText("version", markup).SetText("description", markup+suffix)
		entry = testpub.NewSigner(t, markup).Sign(catalog.AICatalog, entry, testpub.Attestation(markup, markup, ""))
		manifest := testpub.Manifest(acme.Sign(catalog.AICatalog, entry, acme.Statement(markup+suffix, markup, ""))).
			Set("extensions", jsondoc.Absent.Set("io.github.ardsign.manifest", jsondoc.Absent.SetText("url", markup)))
		log.Append(log.Leaf(acme.Snapshot(manifest), time.Now(), tlog.Evidence{Local: []string{markup}}, acme))
	}
	h, err := (&audit.Auditor{Log: log.Reader(), Policy: log.Policy()}).HistoryAt(t.Context(), "acme.example", nil, "")
	if err != nil {
		t.Fatal(err)
	}
	page, err := historypage.Render(h, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func checkInert(t *testing.T, page string) {
	t.Helper()
	doc, err := html.Parse(strings.NewReader(page))
	if err != nil {
		t.Fatal(err)
	}
	var shown strings.Builder
	for n := range doc.Descendants() {
		if n.Type == html.TextNode {
			shown.WriteString(n.Data)
		} else if n.Data == "script" || n.Data == "img" {
			t.Errorf("the page has a %s element", n.Data)
		}
		for _, a := range n.Attr {
			if a.Key == "src" || a.Key == "href" && !strings.HasPrefix(a.Val, "#") {
				t.Errorf("the page refers to %s", a.Val)
			}
		}
	}
	for _, want := range []string{markup + `2\u202e`, "artifact_changed", "url_changed", "In the pinned artifact", "What stood", "said to be from", "did:web:acme.example", "— " + testlog.Origin} {
		if !strings.Contains(shown.String(), want) {
			t.Errorf("the page does not show %q", want)
		}
	}
	if strings.Contains(page, "\u202e") || !strings.Contains(page, "<title>History of acme.example</title>") {
		t.Error("the publisher's text reorders the page, or changed its title")
	}
}

func TestMarkupStaysText(t *testing.T) { checkInert(t, render(t)) }

func TestInChromium(t *testing.T) {
	chromium, page := testpub.Peer(t, "chromium"), render(t)
	var loaded atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/loaded" {
			loaded.Store(true)
		}
		_, _ = w.Write([]byte(page))
	}))
	defer server.Close()

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + t.TempDir(), "--enable-logging=stderr", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var console strings.Builder
	cmd := exec.CommandContext(ctx, chromium, append(args, server.URL)...)
	cmd.Stderr = &console
	dom, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &console)
	}
	checkInert(t, string(dom))
	if loaded.Load() || strings.Contains(console.String(), "Content Security Policy") {
		t.Errorf("the page loaded an image, or its own policy refused its style:\n%s", &console)
	}
}
