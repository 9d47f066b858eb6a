// Package didweb resolves root did:web identifiers, and selects from a DID
// document the one key that a signature names.
//
// A root DID is "did:web:" and a lower-case domain, with no port or path. Its
// document is served at https://<domain>/.well-known/did.json.
package didweb

import (
	"crypto"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/jws"
)

// A Document is a parsed DID document. It never changes, and is safe to share.
type Document struct {
	id      string
	json    jsondoc.Value
	fetched bool
	// methods holds every method under its absolute id, wherever it stands.
	methods  map[string][]jsondoc.Value
	asserts  map[string]bool
	asserted []string // the keys of asserts, in order
}

// ParseDocument reads the document of a root DID. A method that cannot be
// read is no error until it is selected.
func ParseDocument(data []byte) (*Document, error) {
	if int64(len(data)) > limit.DIDDocument.Max {
		return nil, limit.DIDDocument.Exceeded()
	}
	doc, err := jsondoc.Parse(data)
	if err != nil {
		return nil, err
	}
	d := &Document{
		id: doc.Root.Get("id").Text(), json: doc.Root,
		methods: map[string][]jsondoc.Value{}, asserts: map[string]bool{},
	}
	if err := identity.CheckDID(d.id); err != nil {
		return nil, fmt.Errorf("/id: %w", err)
	}
	for name, list := range doc.Root.Members() {
		switch name {
		case "verificationMethod", "assertionMethod", "authentication", "keyAgreement",
			"capabilityInvocation", "capabilityDelegation":
			for method := range list.Elements() {
				d.add(method, name == "assertionMethod")
			}
		}
	}
	return d, nil
}

// add notes a method, or a reference to one.
func (d *Document) add(method jsondoc.Value, asserts bool) {
	id := method.Text() + method.Get("id").Text()
	if strings.HasPrefix(id, "#") {
		id = d.id + id
	}
	if method.IsObject() {
		d.methods[id] = append(d.methods[id], method)
	}
	if asserts && !d.asserts[id] {
		d.asserts[id] = true
		d.asserted = append(d.asserted, id)
	}
}

// ID returns the document's DID.
func (d *Document) ID() string { return d.id }

// JSON returns the document as it was read.
func (d *Document) JSON() string { return string(d.json) }

// Local reports whether the document came from a file and not from its domain.
func (d *Document) Local() bool { return !d.fetched }

// A Key is a public key that a DID authorizes to sign for it.
type Key struct {
	// ID is the DID, "#" and a fragment: a JWS header's "kid".
	ID string
	// Public is a P-256 or an Ed25519 key.
	Public crypto.PublicKey
	// Thumbprint names the key itself, whatever its ID: RFC 7638 with SHA-256, in base64url.
	Thumbprint string
}

// Key returns the key with this id. It fails unless exactly one method has the
// id, assertionMethod lists or embeds it, the DID itself controls it, and its
// publicKeyJwk is a public key that may verify signatures.
func (d *Document) Key(kid string) (Key, error) {
	key, err := d.key(kid)
	if err != nil {
		return Key{}, problem.Refused.Errorf("the DID document does not authorize %s: %w", kid, err)
	}
	return key, nil
}

func (d *Document) key(kid string) (Key, error) {
	methods := d.methods[kid]
	fragment, ok := strings.CutPrefix(kid, d.id+"#")
	_, escapeErr := url.PathUnescape(fragment)
	switch {
	case !ok || fragment == "":
		return Key{}, fmt.Errorf("it is not %s with a fragment", d.id)
	case escapeErr != nil:
		// It is no DID URL, so verifiers would not agree on which key it names.
		return Key{}, errors.New("it has a bad percent escape: % must be followed by two hex digits")
	case len(methods) == 0:
		return Key{}, errors.New("it has no such key")
	case len(methods) > 1:
		return Key{}, fmt.Errorf("%d methods have that id", len(methods))
	case !d.asserts[kid]:
		return Key{}, errors.New("assertionMethod does not list it")
	case methods[0].Get("controller").Text() != d.id:
		return Key{}, fmt.Errorf("its controller is not %s", d.id)
	}
	public, err := readJWK(methods[0].Get("publicKeyJwk"))
	if err != nil {
		return Key{}, fmt.Errorf("its publicKeyJwk %w", err)
	}
	thumbprint, err := jws.Thumbprint(public)
	return Key{ID: kid, Public: public, Thumbprint: thumbprint}, err
}

// Keys returns every key that [Document.Key] accepts, in the order of assertionMethod.
func (d *Document) Keys() []Key {
	var keys []Key
	for _, kid := range d.asserted {
		if key, err := d.key(kid); err == nil {
			keys = append(keys, key)
		}
	}
	return keys
}

// Find returns the first authorized key that is public, whatever its id.
func (d *Document) Find(public crypto.PublicKey) (Key, bool) {
	if thumbprint, err := jws.Thumbprint(public); err == nil {
		for _, key := range d.Keys() {
			if key.Thumbprint == thumbprint {
				return key, true
			}
		}
	}
	return Key{}, false
}
