// Package logkey reads and makes the key that signs a log's checkpoints: a
// C2SP signed-note private key, in a file or in the environment.
package logkey

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unicode"

	"golang.org/x/mod/sumdb/note"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/paths"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

const envPrefix = "env://"

// A Key is a log's private key. Its name is the log's origin.
type Key struct {
	note.Signer
	// VKey is the public half, which verifiers are given.
	VKey string

	private string
}

// Private returns the text that [Parse] reads.
func (k *Key) Private() string { return k.private }

// Parse reads a signed-note private key. Its errors never quote it.
func Parse(private string) (*Key, error) {
	private = strings.TrimSpace(private)
	signer, err := note.NewSigner(private)
	if err != nil {
		return nil, problem.BadInput.Errorf("not a log key").
			WithHint("a log key is the line PRIVATE+KEY+… that ardsign log init wrote: neither the vkey nor a PEM key")
	}
	// NewSigner has checked the form: PRIVATE+KEY+name+hash+base64(algorithm, seed).
	seed, err := base64.StdEncoding.DecodeString(strings.SplitN(private, "+", 5)[4])
	if err != nil {
		return nil, err
	}
	public := ed25519.NewKeyFromSeed(seed[1:]).Public().(ed25519.PublicKey)
	vkey, err := note.NewEd25519VerifierKey(signer.Name(), public)
	return &Key{Signer: signer, VKey: vkey, private: private}, err
}

// Read returns the key in a file or in env://NAME. It refuses a file that lies
// in dir, the log's folder, which may be "".
func Read(ref, dir string) (*Key, error) {
	data, err := read(ref, dir)
	if err != nil {
		return nil, err
	}
	data, err = text.Lines(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	key, err := Parse(string(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	return key, nil
}

func read(ref, dir string) ([]byte, error) {
	if strings.HasPrefix(ref, "PRIVATE+KEY+") {
		return nil, problem.BadInput.Errorf("%s was given the key itself", option.LogKey).
			WithHint("name a file that holds it, or env://NAME")
	}
	if name, ok := strings.CutPrefix(ref, envPrefix); ok {
		if os.Getenv(name) == "" {
			return nil, problem.BadInput.Errorf("%s: the variable %s is not set", ref, name)
		}
		return []byte(os.Getenv(name)), nil
	}
	if dir != "" && paths.Within(ref, dir) {
		return nil, problem.BadInput.Errorf("the log key %s lies in the log's folder %s, which is published", ref, dir).
			WithHint("keep the key outside that folder")
	}
	return limit.Key.ReadFile(ref)
}

// ForNewLog calls create with the key at ref, which must be named origin. If
// there is no such file it makes one first, and removes it if create fails.
func ForNewLog(ref, origin, dir string, create func(*Key) error) (key *Key, err error) {
	notInName := func(c rune) bool {
		return c == '+' || unicode.IsSpace(c) || !unicode.IsPrint(c) || c == unicode.ReplacementChar
	}
	if origin == "" || len(origin) > 255 || strings.ContainsFunc(origin, notInName) || strings.Contains(origin, "://") {
		return nil, problem.BadInput.Errorf("%q cannot be a log's origin", origin).
			WithHint("write the log's address with no scheme, space or plus sign, such as log.acme.example")
	}
	key, err = Read(ref, dir)
	if errors.Is(err, fs.ErrNotExist) {
		key, err = generate(ref, origin)
		if err != nil {
			return nil, err
		}
		if err := create(key); err != nil {
			return nil, errors.Join(err, os.Remove(ref))
		}
		return key, nil
	}
	if err != nil {
		return nil, err
	}
	if key.Name() != origin {
		return nil, problem.BadInput.Errorf("%s is the key of the log %s, not of %s", ref, key.Name(), origin).
			WithHint("name a new file, and a key will be made")
	}
	return key, create(key)
}

func generate(path, origin string) (*Key, error) {
	private, _, err := note.GenerateKey(rand.Reader, origin)
	if err != nil {
		return nil, err
	}
	if err := atomicfile.Create(path, []byte(private+"\n"), 0o600); err != nil {
		return nil, err
	}
	return Parse(private)
}
