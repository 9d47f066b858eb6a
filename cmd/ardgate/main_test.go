//go:build unix

package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/credflags"
	"github.com/ardsign/ardsign/cmd/internal/testconfig"
)

func TestConfigKeys(t *testing.T) { testconfig.Check(t, command(&service{})) }

func TestHelp(t *testing.T) {
	testconfig.CheckHelp(t, func() *cobra.Command { return command(&service{}) })
}

func TestLinksNoGoDIDAndNoKMSClient(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(out), "modernc.org/sqlite") {
		t.Fatalf("%v\n%s", err, out)
	}
	heavy := regexp.MustCompile(`(?m)^.*(go-did|/kms/|aws-sdk|Azure|cloud.google.com|hashicorp/vault|tessera).*$`)
	for _, path := range heavy.FindAllString(string(out), -1) {
		t.Errorf("ardgate links %s", path)
	}
}

func TestBadCommandLines(t *testing.T) {
	policy := filepath.Join(t.TempDir(), "policy.yaml")
	check(t, os.WriteFile(policy, []byte(allowAll), 0o600))
	for _, c := range []struct{ args, token, want string }{
		{"", "unset", "nothing to serve"},
		{"acme.example", "", "is set, but empty"},
		{"acme.example", " \n", "is set, but empty"},
		{"acme.example", "a\nb", "line break"},
		{"acme.example --refresh 0s", "unset", "more than zero"},
		{"acme.example --max-requests 0", "unset", "at least 1"},
		{"acme.example --public-url gate.example", "unset", "--public-url is not"},
		{"acme.example --public-url https://gate.example", "unset", "not as gate.example"},
		{"acme.example --public-url http://localhost:1 --allow-host 192.0.2.7", "unset", "not as 192.0.2.7"},
		{"acme.example --at 2020-01-01", "unset", "unknown flag: --at"},
		{"acme.example --header id=A=KEY --header-origin https://acme.example", "unset", "is not ID=URL"},
		{"acme.example --listen nowhere", "unset", "--listen"},
		{"acme.example --listen :0", "unset", "loopback only"},
		{"acme.example --lock missing.lock", "unset", "missing.lock"},
		{"acme.example --tls-cert missing.pem --tls-key missing.pem", "unset", "missing.pem"},
		{"acme.example --tls-cert main.go --tls-key main.go", "unset", "--tls-cert and --tls-key"},
		{"missing.json", "unset", "missing.json"},
		{"-", "unset", "standard input"},
		{"--upstream https://me:hush@registry.example", "unset", "not usable"},
		{"acme.example --header Authorization=hush", "unset", "ID=NAME=VARIABLE"},
		{"acme.example --header id=Authorization=hush", "unset", "is not set"},
		{"acme.example --header id=Authorization=ARDGATE_TOKEN", "hush", "never sent"},
		{"acme.example --header id=Authorization=Bearer:ARDGATE_TOKEN", "hush", "never sent"},
		{"acme.example --oauth-client id=client=ARDGATE_TOKEN", "hush", "never sent"},
		{"acme.example --oauth-client client=KEY", "unset", "ID=CLIENT=VARIABLE"},
		{"acme.example --oauth-client urn:uuid:1=client", "unset", "ID=CLIENT=VARIABLE"},
		{"acme.example --oauth-client id=client=hush", "unset", "is not set"},
		{"acme.example --oauth-issuer id=https://login.example", "unset", "has no credentials"},
		{"acme.example --header id=A=KEY --oauth-issuer id=https://login.example", "unset", "needs --oauth-client"},
		{"acme.example --header id=A=KEY --credential-origin id=acme.example", "unset", "ID=URL"},
	} {
		lookupEnv := func(name string) (string, bool) {
			if name == tokenVariable && c.token != "unset" {
				return c.token, true
			}
			return map[string]string{"KEY": "hush"}[name], name == "KEY"
		}
		var log bytes.Buffer
		args := append([]string{"--policy", policy, "--offline", "--listen", "127.0.0.1:0"}, strings.Fields(c.args)...)
		// One that is wrongly accepted ends too, with status 0.
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		status := run(ctx, args, lookupEnv, &log, &log)
		cancel()
		if status != 2 || !strings.Contains(log.String(), c.want) || strings.Contains(log.String(), "hush") {
			t.Errorf("%s: status %d, want %q in %s", c.args, status, c.want, &log)
		}
	}
}

// FuzzCredentialFlags checks that no value of these flags panics, or hands on the gate's token.
func FuzzCredentialFlags(f *testing.F) {
	f.Add("urn:air:a.example:x=y=Authorization=KEY", "urn:air:a.example:x=y=https://a.example")
	f.Fuzz(func(t *testing.T, secret, url string) {
		flags := credflags.Flags{Headers: []string{secret}, Clients: []string{secret}, Origins: []string{url}, Issuers: []string{url}}
		_, _ = readCredentials(flags, func(name string) (string, bool) {
			if name == tokenVariable {
				t.Error("the token was read")
			}
			return "value", true
		})
	})
}
