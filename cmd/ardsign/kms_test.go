package main

import (
	"context"
	"crypto"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature/kms/cliplugin/common"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/didweb/author"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign"
	"github.com/ardsign/ardsign/sign/keys"
	"github.com/ardsign/ardsign/verify"
)

func init() {
	scriptPrograms["sigstore-kms-test"] = func() {
		response, err := kmsPlugin(os.Args[2])
		if err != nil {
			response.ErrorMessage = err.Error()
		}
		_ = json.MarshalWrite(os.Stdout, response)
	}
}

// kmsPlugin serves test://FILE. It adds a line to the file "calls" for each
// signature, and from call number $FAIL_FROM to $FAIL_TO answers $FAIL_WITH.
func kmsPlugin(request string) (response common.PluginResp, err error) {
	var args struct {
		InitOptions struct{ KeyResourceID string }
		SignMessage *struct {
			SignOptions struct{ MessageOptions struct{ Digest []byte } }
		}
	}
	if err := json.Unmarshal([]byte(request), &args, json.MatchCaseInsensitiveNames(true)); err != nil {
		return response, err
	}
	key, err := keys.Open(context.Background(), args.InitOptions.KeyResourceID, keys.Options{})
	if err != nil {
		return response, err
	}
	if args.SignMessage == nil {
		public, err := cryptoutils.MarshalPublicKeyToPEM(key.Signer.Public())
		return common.PluginResp{PublicKey: &common.PublicKeyResp{PublicKeyPEM: public}}, err
	}
	if err := countCall(); err != nil {
		return response, err
	}
	der, err := key.Signer.Sign(rand.Reader, args.SignMessage.SignOptions.MessageOptions.Digest, crypto.SHA256)
	return common.PluginResp{SignMessage: &common.SignMessageResp{Signature: der}}, err
}

func countCall() error {
	calls, err := os.OpenFile("calls", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer calls.Close()
	size, err := calls.WriteString("sign\n")
	if err != nil {
		return err
	}
	end, err := calls.Seek(0, io.SeekCurrent)
	from, _ := strconv.Atoi(os.Getenv("FAIL_FROM"))
	to, _ := strconv.Atoi(os.Getenv("FAIL_TO"))
	if n := int(end) / size; from <= n && n <= to {
		return errors.New(os.Getenv("FAIL_WITH"))
	}
	return err
}

// loopbackPort returns a port that was free a moment ago.
func loopbackPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// startDaemon runs a program until the test ends, and waits for its output to say ready.
func startDaemon(t *testing.T, ready, program string, args ...string) {
	dir := t.TempDir()
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}, log, log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		output, _ := os.ReadFile(log.Name())
		if strings.Contains(string(output), ready) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s did not start:\n%s", program, output)
		}
	}
}

// scriptsWith runs the scripts of a folder with further variables.
func scriptsWith(t *testing.T, dir string, variables ...string) {
	params := scriptParams(t, dir)
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		env.Vars = append(env.Vars, variables...)
		return setup(env)
	}
	testscript.Run(t, params)
}

// A vaultServer is the address of a real Vault with its transit engine.
type vaultServer string

func startVault(t *testing.T) vaultServer {
	address := "127.0.0.1:" + loopbackPort(t)
	startDaemon(t, "Root Token:", testpub.Peer(t, "vault"),
		"server", "-dev", "-dev-no-store-token", "-dev-root-token-id=dummy", "-dev-listen-address="+address)
	v := vaultServer("http://" + address)
	v.post(t, "sys/mounts/transit", `{"type":"transit"}`)
	return v
}

func (v vaultServer) post(t *testing.T, path, body string) {
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, string(v)+"/v1/"+path, strings.NewReader(body))
	req.Header.Set("X-Vault-Token", "dummy")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Error(err)
		return
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		t.Errorf("%s: %s", path, resp.Status)
	}
}

func TestVaultScripts(t *testing.T) {
	scriptsWith(t, "testdata/vault", "VAULT_ADDR="+string(startVault(t)), "VAULT_TOKEN=dummy")
}

func TestVaultKeyRotatedDuringARun(t *testing.T) {
	v := startVault(t)
	t.Setenv("VAULT_ADDR", string(v))
	t.Setenv("VAULT_TOKEN", "dummy")
	v.post(t, "transit/keys/release", `{"type":"ecdsa-p256"}`)
	rotate := func() { v.post(t, "transit/keys/release/rotate", "{}") }
	rotate()
	key, err := keys.Open(t.Context(), "hashivault://release", keys.Options{})
	if err != nil {
		t.Fatal(err)
	}
	rotate()
	did, err := author.New("did:web:acme.example", key.Signer.Public())
	if err != nil {
		t.Fatal(err)
	}
	var entries []jsondoc.Value
	for i := range 20 {
		entries = append(entries, testpub.Entry(fmt.Sprint("urn:air:acme.example:", i), "", "{}"))
	}
	resolver := &didweb.Resolver{Documents: []*didweb.Document{did.Document}}
	result, err := sign.Manifest(t.Context(), testpub.Parse(t, testpub.Manifest(entries...)), sign.Options{
		Key: key.Signer, DID: did.Document.ID(), Resolver: resolver, Progress: func(int, int) { rotate() },
	})
	if err != nil {
		t.Fatal(err)
	}
	verifier, _ := verify.New(verify.Options{Resolver: resolver})
	verdicts := verifier.Verify(t.Context(), testpub.Parse(t, jsondoc.Value(result.Text)), verify.Source{})
	for _, e := range verdicts.Entries() {
		for _, s := range append(e.Signatures(), verdicts.Snapshot()) {
			if s.Status != verify.Verified {
				t.Fatal(s.Verdict)
			}
		}
	}
}
