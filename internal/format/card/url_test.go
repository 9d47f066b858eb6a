package card

import (
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestURL(t *testing.T) {
	for address, want := range map[string]string{
		"https://ACME.example:8443/a%20b?c=d": "https://ACME.example:8443/a%20b?c=d",
		"https://bücher.example:8443/mcp":     "https://xn--bcher-kva.example:8443/mcp",
		"https://192.0.2.1/mcp":               "https://192.0.2.1/mcp",
		"http://[::1]:3000/mcp":               "http://[::1]:3000/mcp",
		"http://127.0.0.1:3000/mcp":           "http://127.0.0.1:3000/mcp",
		"https://1st.acme.example./mcp":       "https://1st.acme.example./mcp",
		"mcp":                                 "https://acme.example/.well-known/mcp",
		"./mcp.php":                           "https://acme.example/.well-known/mcp.php",
	} {
		if got, err := URL(address, base); got != want {
			t.Errorf("%s: got %q, %v; want %q", address, got, err, want)
		}
	}
}

func TestURLRefusals(t *testing.T) {
	for address, want := range map[string]string{
		"":                                     "is empty",
		`https://acme.example\@other.example/`: "backslash",
		`/\other.example/`:                     "backslash",
		"///other.example/":                    "no host",
		"https:other.example":                  "no host",
		"https:///other.example":               "no host",
		"https://0x7f.1/":                      "numeric host",
		"https://2130706433/":                  "numeric host",
		"https://0177.0.0.1/":                  "numeric host",
		"https://127.0.0.1./":                  "numeric host",
		"https://１２７.0.0.1/":                   "numeric host",
		"https://acme.0X1/":                    "numeric host",
		"https://%61cme.example/":              "percent escape",
		"//b%C3%BCcher.example/":               "percent escape",
		"https://[fe80::1%25eth0]/":            "percent escape",
		"https://${HOST}/mcp":                  "environment",
		"https://acme.example/?key=$KEY":       "environment",
		"https://acme.example/<key>":           "template",
		"https://acme.example/a b":             "space",
		"https://acme.exa\tmple/":              "invisible",
		"https://acme.example/\u202e":          "invisible",
		"https://*.acme.example/":              "no valid host",
		"https://acme..example/":               "no valid host",
		"https://acme.example../":              "no valid host",
		"https://acme.example:65536/":          "no valid port",
		"https://acme.example:x/":              "not a URL",
		"https://acme.example@other.example/":  "user name",
		"http://acme.example/":                 "plain http",
		"http://localhost.acme.example/":       "plain http",
		"wss://acme.example/":                  "not an https URL",
		"acme.example/mcp":                     "lacks its https://",
		"#tools":                               "into the card",
		"/" + strings.Repeat("a", 8<<10):       "endpoint URL size limit",
	} {
		_, err := URL(address, base)
		testpub.WantError(t, err, want)
	}

	_, err := URL("/mcp", "")
	testpub.WantError(t, err, "no signed or approved URL")
	_, err = URL("mcp", "https://acme.example/$HOME/card.json")
	testpub.WantError(t, err, "environment")
}
