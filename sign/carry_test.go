package sign_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/sign"
)

func TestEachTypeOfAnIdentifierKeepsItsOwnAttestations(t *testing.T) {
	const both = `{"entries":[
		{"identifier":"urn:air:acme.example:weather","type":"application/mcp-server-card+json","data":{},%s},
		{"identifier":"urn:air:acme.example:weather","type":"application/a2a-agent-card+json","data":{},%s}]}`
	const attested = `"version":"1","trustManifests":[{"contributor":"did:web:acme.example","attestations":[{"type":%q}]}]`
	previous := must(catalog.Parse(fmt.Appendf(nil, both, fmt.Sprintf(attested, "MCP-Tools"), fmt.Sprintf(attested, "SBOM"))))
	rebuilt := must(catalog.Parse(fmt.Appendf(nil, both, `"version":"2"`, `"version":"2"`)))

	carried := must(catalog.Parse(must(sign.CarryOver(rebuilt, previous, "acme.example")).Text))
	for i, want := range []string{"MCP-Tools", "SBOM"} {
		if e := carried.Entries()[i]; !strings.Contains(e.JSON(), want) {
			t.Errorf("%s lost its %s: %s", e.Type(), want, e.JSON())
		}
	}
}
