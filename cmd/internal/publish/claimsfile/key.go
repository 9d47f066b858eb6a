package claimsfile

import (
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"slices"
	"time"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// A Key is a public key that may sign for the project's domain.
type Key struct {
	// ID is its id in did.json, for people to read.
	ID string `yaml:"id"`
	// PublicKey is what a PEM file holds between its first and last line.
	PublicKey string `yaml:"publicKey"`
	// Until is set once the key has a successor. It signs no more, and then leaves did.json.
	Until time.Time `yaml:"until,omitempty"`
}

// Public returns the key itself.
func (k Key) Public() (crypto.PublicKey, error) {
	der, _ := base64.StdEncoding.DecodeString(k.PublicKey) // what is not base64 is no key either
	public, err := x509.ParsePKIXPublicKey(der)
	if err != nil {
		return nil, problem.BadInput.Errorf("keys: the publicKey of %s is no public key", k.ID).
			WithHint("delete it, and publish the key with ardsign did add")
	}
	return public, nil
}

// Is reports whether k is that key.
func (k Key) Is(public crypto.PublicKey) bool { return k.PublicKey == encodeKey(public) }

func encodeKey(public crypto.PublicKey) string {
	der, _ := x509.MarshalPKIXPublicKey(public) // a key of another kind equals none in the file
	return base64.StdEncoding.EncodeToString(der)
}

// Key returns the file's record of a key, or nil.
func (f *File) Key(public crypto.PublicKey) *Key {
	i := slices.IndexFunc(f.Keys, func(k Key) bool { return k.Is(public) })
	if i < 0 {
		return nil
	}
	return &f.Keys[i]
}

// AddKeys records the keys of a DID document that the file lacks.
func (f *File) AddKeys(keys ...didweb.Key) {
	for _, key := range keys {
		if f.Key(key.Public) == nil {
			f.Keys = append(f.Keys, Key{ID: key.ID, PublicKey: encodeKey(key.Public)})
		}
	}
}

// RemoveKey drops a key, if the file has it.
func (f *File) RemoveKey(public crypto.PublicKey) {
	f.Keys = slices.DeleteFunc(f.Keys, func(k Key) bool { return k.Is(public) })
}
