package testledger

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
)

// A Witness cosigns whatever it is sent, on loopback.
type Witness struct {
	// Line is its line in a tlog-policy.
	Line string
	// Status, if set, is its answer in place of a cosignature.
	Status atomic.Int32
}

// NewWitness starts a Witness that stops with the test.
func NewWitness(tb testing.TB, name string) *Witness {
	private, public, err := note.GenerateKey(rand.Reader, name+".example")
	Must(tb, err)
	signer, err := cosignature.NewSignerForCosignatureV1(private)
	Must(tb, err)
	vkey, err := cosignature.VKeyToCosignatureV1(public)
	Must(tb, err)
	w := &Witness{}
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if status := w.Status.Load(); status != 0 {
			out.WriteHeader(int(status))
			return
		}
		_, checkpoint, _ := bytes.Cut(body, []byte("\n\n"))
		text, _, _ := bytes.Cut(checkpoint, []byte("\n\n"))
		signed, _ := note.Sign(&note.Note{Text: string(text) + "\n"}, signer)
		_, line, _ := bytes.Cut(signed, []byte("\n\n"))
		_, _ = out.Write(line)
	}))
	tb.Cleanup(server.Close)
	w.Line = fmt.Sprintf("witness %s %s %s\n", name, vkey, server.URL)
	return w
}
