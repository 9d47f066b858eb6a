// Package author makes a did:web document, and adds keys to one and removes them.
//
// go-did builds and validates what is new. A document that exists is edited in
// place, so that its layout stays, and so do methods that go-did cannot read.
//
// go-did is under the GPL-3.0, and so is linked by this package alone. To
// verify signatures, package didweb is enough.
package author

import (
	"crypto"
	"fmt"
	"slices"
	"strings"

	ssi "github.com/nuts-foundation/go-did"
	"github.com/nuts-foundation/go-did/did"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/jws"
)

const jwsContext = "https://w3id.org/security/suites/jws-2020/v1"

// An Edit is a DID document after a change.
type Edit struct {
	// Text is the whole document, in UTF-8 with no byte order mark.
	Text []byte
	// Changed is false if there was nothing to do.
	Changed bool
	// KeyID is the id of the key that was added or removed.
	KeyID string
	// Document is Text, parsed.
	Document *didweb.Document
}

// New returns a document in which the root DID id authorizes one P-256 key.
func New(id string, public crypto.PublicKey) (Edit, error) {
	fresh, err := build(id, public)
	if err != nil {
		return Edit{}, err
	}
	var root jsondoc.Value
	for _, name := range []string{"@context", "id", "verificationMethod", "assertionMethod"} {
		root = root.Set(name, fresh.Get(name))
	}
	return finish(root.Indent(), first(fresh, "assertionMethod").Text())
}

// Add authorizes a P-256 key beside those that the document has, with its
// thumbprint as the fragment of its id. A key that is authorized already, under
// any id, changes nothing.
func Add(document []byte, public crypto.PublicKey) (Edit, error) {
	parsed, doc, err := parse(document)
	if err != nil {
		return Edit{}, err
	}
	fresh, err := build(parsed.ID(), public)
	if err != nil {
		return Edit{}, err
	}
	if key, ok := parsed.Find(public); ok {
		return Edit{Text: []byte(doc.Text), KeyID: key.ID, Document: parsed}, nil
	}
	root, kid := doc.Root, first(fresh, "assertionMethod").Text()
	for _, name := range []string{"verificationMethod", "assertionMethod"} {
		list := root.Get(name)
		if list != "" && !list.IsArray() {
			return Edit{}, problem.BadInput.Errorf("/%s: must be an array, but is %s", name, list.Kind()).
				WithHint("write it as […]")
		}
		methods := slices.Collect(list.Elements())
		if !slices.ContainsFunc(methods, hasID(kid)) {
			root = root.Set(name, jsondoc.Array(append(methods, first(fresh, name))...))
		}
	}
	edit, err := render(doc, root, kid)
	if err != nil {
		return Edit{}, err
	}
	if _, ok := edit.Document.Find(public); !ok {
		return Edit{}, problem.BadInput.Errorf("another method has the id %s", kid).
			WithHint("remove it with ardsign did remove, then add the key")
	}
	return edit, nil
}

// build returns a valid document that holds nothing but one key.
func build(id string, public crypto.PublicKey) (jsondoc.Value, error) {
	if err := identity.CheckDID(id); err != nil {
		return "", err
	}
	if err := jws.RequireP256(public); err != nil {
		return "", err
	}
	thumbprint, err := jws.Thumbprint(public)
	if err != nil {
		return "", err
	}
	kid, err := did.ParseDIDURL(id + "#" + thumbprint)
	if err != nil {
		return "", err
	}
	method, err := did.NewVerificationMethod(*kid, ssi.JsonWebKey2020, kid.DID, public)
	if err != nil {
		return "", err
	}
	doc := did.Document{Context: []any{did.DIDContextV1URI(), ssi.MustParseURI(jwsContext)}, ID: kid.DID}
	doc.AddAssertionMethod(method)
	if err := (did.W3CSpecValidator{}).Validate(doc); err != nil {
		return "", err
	}
	data, err := doc.MarshalJSON()
	return jsondoc.Value(data), err
}

func parse(document []byte) (*didweb.Document, jsondoc.Document, error) {
	parsed, err := didweb.ParseDocument(document)
	if err != nil {
		return nil, jsondoc.Document{}, err
	}
	doc, err := jsondoc.Parse(document)
	return parsed, doc, err
}

func render(doc jsondoc.Document, root jsondoc.Value, kid string) (Edit, error) {
	out, err := doc.Render(root)
	if err != nil {
		return Edit{}, err
	}
	return finish(out, kid)
}

// finish reads the result as a verifier will.
func finish(out []byte, kid string) (Edit, error) {
	parsed, err := didweb.ParseDocument(out)
	if err != nil {
		return Edit{}, fmt.Errorf("the result: %w", err)
	}
	return Edit{Text: out, Changed: true, KeyID: kid, Document: parsed}, nil
}

func first(object jsondoc.Value, name string) jsondoc.Value {
	for v := range object.Get(name).Elements() {
		return v
	}
	return ""
}

// hasID returns the test for a method with an absolute id, or a reference to it.
func hasID(kid string) func(jsondoc.Value) bool {
	_, fragment, _ := strings.Cut(kid, "#")
	return func(method jsondoc.Value) bool {
		id := method.Text() + method.Get("id").Text()
		return id == kid || id == "#"+fragment
	}
}
