package testledger

import (
	"bytes"
	"crypto/rand"
	"errors"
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
	w, stop, err := StartWitness(name)
	Must(tb, err)
	tb.Cleanup(stop)
	return w
}

// StartWitness is [NewWitness] for a script.
func StartWitness(name string) (_ *Witness, stop func(), _ error) {
	private, public, err1 := note.GenerateKey(rand.Reader, name+".example")
	signer, err2 := cosignature.NewSignerForCosignatureV1(private)
	vkey, err3 := cosignature.VKeyToCosignatureV1(public)
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, nil, err
	}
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
	w.Line = fmt.Sprintf("witness %s %s %s\n", name, vkey, server.URL)
	return w, server.Close, nil
}
