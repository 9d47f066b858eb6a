//go:build !race

package main

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func endless(w io.Writer) {
	block := []byte(strings.Repeat(" ", 1<<20))
	for err := error(nil); err == nil; _, err = w.Write(block) {
	}
}

// hostileSite serves what is past each limit, under https://acme.example/.
func hostileSite(t *testing.T) *testpub.Server {
	server := testpub.NewServer(t)
	acme := server.Publisher("acme.example")
	const site = "https://acme.example/"
	flood := func(w http.ResponseWriter, _ *http.Request) { endless(w) }
	server.Handle(site+"endless", flood)
	server.Handle("https://endless.example/*", flood)
	server.Handle(site+"bomb", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		z, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
		endless(z)
	})
	server.Handle(site+"trickle", func(w http.ResponseWriter, r *http.Request) {
		for ; r.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			_, _ = w.Write([]byte(" "))
			_ = http.NewResponseController(w).Flush()
		}
	})
	server.Handle(site+"loop", http.RedirectHandler("/loop", http.StatusFound).ServeHTTP)
	server.Handle(site+"inward", http.RedirectHandler("https://"+server.Addr+"/", http.StatusFound).ServeHTTP)

	put := func(name string, entries ...jsondoc.Value) {
		server.Put(site+name, string(testpub.Manifest(entries...)))
	}
	repeat := func(v string, n int) jsondoc.Value { return jsondoc.Value("[" + v + strings.Repeat(","+v, n-1) + "]") }
	inline := testpub.Entry("urn:air:acme.example:a", "", "{}")
	link := func(i int, name string) jsondoc.Value {
		return jsondoc.Value(fmt.Sprintf(`{"identifier":"n%d","type":"application/ai-catalog+json","url":"%s%s"}`, i, site, name))
	}
	put("deep", inline.Set("x", jsondoc.Value(strings.Repeat("[", 200)+strings.Repeat("]", 200))))
	put("trust", inline.Set("trustManifests", repeat("{}", 33)))
	put("artifact", acme.Sign(catalog.AICatalog, testpub.Entry("urn:air:acme.example:a", site+"endless", "")))
	report := testpub.Attestation("A", site+"endless", "report")
	put("attestation", acme.Sign(catalog.AICatalog, inline, report.Without("size")))
	put("sized", acme.Sign(catalog.AICatalog, inline, report))
	put("did", testpub.NewSigner(t, "endless.example").Sign(catalog.AICatalog, inline.SetText("identifier", "urn:air:endless.example:a")))
	put("spiffe", server.CA.SVID("spiffe://acme.example/ci", time.Now()).Sign(catalog.AICatalog, inline))
	server.Handle(site+"trust.tlog-proof", flood)
	put("cycle", link(0, "cycle"))
	put("empty")
	server.Put(site+"entries", `{"entries":`+string(repeat("0", 200_001))+"}")
	server.Put(site+"full", `{"entries":`+string(repeat("0", 150_000))+"}")
	server.Put(site+"claims", `{"entries":`+string(repeat(string(inline.Set("trustManifests", repeat("0", 32))), 20_000))+"}")
	var wide, heavy, signers []jsondoc.Value
	forged := string(testpub.NewSigner(t, "signer.example").Sign(catalog.AICatalog, inline))
	for i := range 5000 {
		put(fmt.Sprint("level", i%6), link(0, fmt.Sprint("level", i%6+1)))
		wide, heavy = append(wide, link(i, "empty")), append(heavy, link(i, "full"))
		signers = append(signers, jsondoc.Value(strings.NewReplacer("signer.example", fmt.Sprintf("s%d.example", i), "acme.example", fmt.Sprintf("s%d.example", i)).Replace(forged)))
	}
	put("wide", wide...)
	put("heavy", heavy[:20]...)
	put("signers", signers...)
	return server
}

// TestLimits runs the command on input past each limit, with its memory capped
// at 1 GiB, under which the race detector cannot run.
func TestLimits(t *testing.T) {
	server := hostileSite(t)
	network := server.Flags()
	t.Chdir(t.TempDir())
	aliases := "version: 1\na0: &a0 [x]\n"
	for i := range 30 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	testpub.WantError(t, os.WriteFile("aliases.yaml", []byte(aliases), 0o600), "")
	_, vkey := inProcess(t, "", "log init log --origin log.example --log-key log.key")

	for line, want := range map[string]struct {
		status int
		limit  string
	}{
		"verify /dev/zero":                     {2, "manifest size limit of 64 MiB"},
		"verify @endless":                      {2, "manifest size limit of 64 MiB"},
		"verify @bomb":                         {2, "manifest size limit of 64 MiB"},
		"verify @trickle --timeout 300ms":      {3, "timeout limit of 300ms without progress"},
		"verify @loop":                         {3, "redirects limit of 3"},
		"verify @inward":                       {3, "private, loopback or reserved address"},
		"verify @deep":                         {2, "JSON depth limit of 128"},
		"verify @entries":                      {2, "entries per manifest limit"},
		"verify @trust":                        {1, "trust manifests per entry limit of 32"},
		"verify @claims":                       {2, "trust manifests and attestations per manifest limit"},
		"verify @artifact":                     {3, "artifact size limit of 256 MiB"},
		"verify @attestation":                  {0, "attestation size limit of 256 MiB"}, // an attestation that cannot be had fails no entry
		"verify @sized":                        {1, "signed size limit of 6 bytes"},
		"verify @did":                          {3, "DID document size limit of 1 MiB"},
		"verify @signers":                      {3, "signers per manifest limit of 500"},
		"verify @cycle":                        {1, "cycle of nested manifests"},
		"verify @level0":                       {1, "nesting depth limit of 4"},
		"verify @wide":                         {1, "nested manifests limit of 100"},
		"verify @heavy":                        {1, "entries per manifest limit"},
		"verify @trust --log-vkey " + vkey:     {1, "proof size limit of 1 MiB"},
		"verify @trust --log-policy /dev/zero": {2, "policy size limit of 1 MiB"},
		"filter @empty --policy /dev/zero":     {2, "policy size limit of 1 MiB"},
		"filter @empty --policy aliases.yaml":  {2, "YAML values and aliases limit"},
		"verify @spiffe --spiffe-bundle acme.example=@endless": {3, "bundle size limit of 1 MiB"},
	} {
		flags := network
		if strings.Contains(line, "inward") {
			flags = append([]string{"--connect-to", "acme.example=" + server.Addr}, network[2:]...)
		}
		args := append(strings.Fields(strings.ReplaceAll(line, "@", "https://acme.example/")), flags...)
		cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-c", `ulimit -d 1048576 && exec ardsign "$@"`, "sh"}, args...)...)
		out, err := cmd.CombinedOutput()
		// The runtime, too, exits with 2 when it runs out of memory.
		crashed := strings.Contains(string(out), "\ngoroutine ")
		if cmd.ProcessState.ExitCode() != want.status || crashed || !strings.Contains(string(out), want.limit) {
			t.Errorf("%s: %v, want exit status %d and the %s:\n%.1000s", line, err, want.status, want.limit, out)
		}
	}
}
