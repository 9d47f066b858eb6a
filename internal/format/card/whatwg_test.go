package card

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// readOrigins prints the origin of each line, as a WHATWG client reads it.
const readOrigins = `
for (const line of require('fs').readFileSync(0, 'utf8').split('\n')) {
  console.log(URL.parse(line, process.argv[1])?.origin ?? 'invalid');
}`

// Node sends no accepted address to another origin than Go does, whether it is
// given the endpoint or resolves the card's own spelling.
func TestNodeReadsTheSameOrigin(t *testing.T) {
	node := testpub.Peer(t, "node")
	starts := []string{"https://", "https://", "https://", "http://", "HTTPS://", "https:", "https:/", "//", "/", ""}
	parts := []string{
		"a", "B", "example", "localhost", "127", "0", "1", "0x7f", "08", ".", ".", ".", "-", "_", "/", "\\", ":", "443",
		"@", "?", "#", "%2e", "%", "[", "]", "::1", "[::ffff:127.0.0.1]", "127.0.0.1", "ß", "İ", "ς", "。", "１", "／",
		"\u00ad", "xn--", ";", " ", "\t",
	}
	random := rand.New(rand.NewPCG(1, 2))
	var addresses, want []string
	for range 50_000 {
		address := starts[random.IntN(len(starts))]
		for range 1 + random.IntN(6) {
			address += parts[random.IntN(len(parts))]
		}
		url, err := URL(address, base)
		if err != nil {
			continue
		}
		o, err := origin.Parse(url)
		testpub.WantError(t, err, "")
		addresses = append(addresses, url, address)
		want = append(want, o.String(), o.String())
	}

	cmd := exec.CommandContext(t.Context(), node, "-e", readOrigins, base)
	cmd.Stdin = strings.NewReader(strings.Join(addresses, "\n"))
	out, err := cmd.Output()
	lines := strings.Fields(string(out))
	if err != nil || len(lines) != len(addresses) || len(lines) < 1000 {
		t.Fatalf("%d origins for %d addresses: %v", len(lines), len(addresses), err)
	}
	for i, line := range lines {
		if line == "invalid" {
			continue // the client connects to nothing
		}
		if got, err := origin.Parse(line); err != nil || got.String() != want[i] {
			t.Errorf("%q: Node reads %s, and Go %s", addresses[i], line, want[i])
		}
	}
}
