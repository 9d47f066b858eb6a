package card

import (
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

func TestARemoteSaysWhyItIsNoEndpoint(t *testing.T) {
	half := strings.Repeat("a", int(limit.EndpointURL.Max)/2+1)
	for want, remote := range map[string]string{
		runsLocally: `{"type":"stdio","url":"https://acme.example/mcp"}`,
		// It is refused as the template, before that has grown.
		`{a}{a}" is a template, and it is over`: `{"url":"https://acme.example/{a}{a}","variables":{"a":{"value":"` + half + `"}}}`,
	} {
		c := read(t, mediatype.MCPCard, `{"remotes":[`+remote+`]}`)
		if len(c.Endpoints) > 0 || !strings.Contains(c.Problem, want) {
			t.Errorf("got %.300s, want %q", describe(c), want)
		}
	}
}
