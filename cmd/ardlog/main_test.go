//go:build !windows

package main

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ardsign/ardsign/internal/log/logapi"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

var must = testledger.Must

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"ardlog": main}) }

func TestScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, "testdata")
}

// runScripts gives each script a port of its own. $LISTEN makes an ardlog listen
// there, $CONNECT $CA let it reach acme.example, which has signed release.json.
func runScripts(t *testing.T, dir string, environ ...string) {
	testscript.Run(t, testscript.Params{
		Dir: dir, RequireExplicitExec: true, Cmds: map[string]func(*testscript.TestScript, bool, []string){"http": scriptHTTP},
		Setup: func(env *testscript.Env) error {
			sites, addr := testpub.NewServer(t), "127.0.0.1:"+testledger.Ports(t, 1)[0]
			flags := sites.Flags()
			env.Vars = append(env.Vars, "ADDR="+addr, "LISTEN=--listen="+addr, "CONNECT="+flags[0]+"="+flags[1], "CA="+flags[2]+"="+flags[3])
			env.Vars = append(env.Vars, environ...)
			m, _ := testledger.Release(t, sites.Publisher(testledger.Host), 0, 1)
			return os.WriteFile(filepath.Join(env.WorkDir, "release.json"), []byte(m.Text()), 0o600)
		},
	})
}

// http PATH [FILE] gets a path of the ardlog once it listens, or posts a file
// there. It prints the status and the body.
func scriptHTTP(ts *testscript.TestScript, _ bool, args []string) {
	method, body := http.MethodGet, ""
	if len(args) > 1 {
		method, body = http.MethodPost, ts.ReadFile(args[1])
	}
	client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		req, err := http.NewRequest(method, "http://"+ts.Getenv("ADDR")+args[0], strings.NewReader(body))
		ts.Check(err)
		resp, err := client.Do(req)
		if err == nil {
			_, err = io.Copy(ts.Stdout(), io.MultiReader(strings.NewReader(resp.Status+"\n"), resp.Body))
			ts.Check(err)
			ts.Check(resp.Body.Close())
			return
		} else if time.Now().After(deadline) {
			ts.Check(err)
		}
	}
}

// A fleet starts ardlog processes that share a key and a publisher.
type fleet struct {
	t     *testing.T
	key   *logkey.Key
	sites *testpub.Server
	acme  *testpub.Signer
	args  []string
	env   []string
}

func newFleet(t *testing.T, args ...string) *fleet {
	f := &fleet{t: t, key: testledger.NewKey(t), sites: testpub.NewServer(t)}
	f.acme, f.env = f.sites.Publisher(testledger.Host), []string{"LOG_KEY=" + f.key.Private()}
	f.args = append(append(args, f.sites.Flags()...),
		"--log-key=env://LOG_KEY", "--listen=127.0.0.1:0", "--accept="+testledger.Host, "--client-rate=-1", "--host-rate=-1")
	return f
}

func (f *fleet) launch(args ...string) *testledger.Process {
	cmd := exec.CommandContext(f.t.Context(), "ardlog", append(f.args[:len(f.args):len(f.args)], args...)...)
	cmd.Env = f.env
	return testledger.Start(f.t, cmd)
}

func (f *fleet) client(p *testledger.Process) logapi.Client {
	return logapi.Client{URL: "http://" + p.Await(`"listening","addr":"([^"]+)"`), Policy: testledger.Policy(f.t, f.key, ""), Note: func(string) {}}
}
