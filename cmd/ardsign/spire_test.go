package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const spireServerConfig = `server {
	bind_address = "127.0.0.1"
	bind_port = "%[2]s"
	socket_path = "%[1]s/server.sock"
	trust_domain = "acme.example"
	data_dir = "%[1]s/server"
}
plugins {
	DataStore "sql" { plugin_data { database_type = "sqlite3" connection_string = "%[1]s/server/db.sqlite3" } }
	KeyManager "memory" { plugin_data {} }
	NodeAttestor "join_token" { plugin_data {} }
}`

const spireAgentConfig = `agent {
	server_address = "127.0.0.1"
	server_port = "%[2]s"
	socket_path = "%[1]s/agent.sock"
	trust_domain = "acme.example"
	trust_bundle_path = "%[1]s/bundle.pem"
	data_dir = "%[1]s/agent"
}
plugins {
	KeyManager "memory" { plugin_data {} }
	NodeAttestor "join_token" { plugin_data {} }
	WorkloadAttestor "unix" { plugin_data {} }
}`

// TestSPIRE signs through a real SPIRE server and agent. They take long to
// build, so it runs only on request.
func TestSPIRE(t *testing.T) {
	if os.Getenv("ARDSIGN_TEST_SPIRE") == "" {
		t.Skip("set ARDSIGN_TEST_SPIRE=1, with spire-server and spire-agent on the PATH")
	}
	dir, port := t.TempDir(), loopbackPort(t)
	write := func(name, content string) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	server := func(args ...string) string {
		out, err := exec.CommandContext(t.Context(), "spire-server", append(args, "-socketPath", dir+"/server.sock")...).CombinedOutput()
		if err != nil {
			t.Fatalf("spire-server %s: %v\n%s", args, err, out)
		}
		return string(out)
	}
	startDaemon(t, "network=unix", "spire-server", "run", "-config", write("server.conf", fmt.Sprintf(spireServerConfig, dir, port)))
	write("bundle.pem", server("bundle", "show"))
	write("bundle.json", server("bundle", "show", "-format", "spiffe"))
	token := strings.Fields(server("token", "generate", "-spiffeID", "spiffe://acme.example/node"))[1]
	server("entry", "create", "-parentID", "spiffe://acme.example/node", "-spiffeID", "spiffe://acme.example/ci/release",
		"-selector", fmt.Sprint("unix:uid:", os.Getuid()))
	startDaemon(t, "Starting Workload and SDS APIs", "spire-agent", "run", "-joinToken", token,
		"-config", write("agent.conf", fmt.Sprintf(spireAgentConfig, dir, port)))
	// The agent learns of the entry a moment after it starts.
	for range 120 {
		if exec.CommandContext(t.Context(), "spire-agent", "api", "fetch", "x509", "-socketPath", dir+"/agent.sock").Run() == nil {
			break
		}
		time.Sleep(250 * time.Millisecond)
	}
	scriptsWith(t, "testdata/spire", "SPIFFE_ENDPOINT_SOCKET=unix://"+dir+"/agent.sock", "SPIRE="+dir)
}
