package author_test

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nuts-foundation/go-did/did"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb/author"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/jws"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const acme = "did:web:acme.example"

func ExampleAdd() {
	old, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	next, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	first, err := author.New("did:web:acme.example", old.Public())
	if err != nil {
		log.Fatal(err)
	}
	both, err := author.Add(first.Text, next.Public())
	if err != nil {
		log.Fatal(err)
	}
	last, err := author.Remove(both.Text, first.KeyID, author.RemoveOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(both.Document.Keys()), len(last.Document.Keys()))
	// Output: 2 1
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func refusal(_ author.Edit, err error) string {
	if err == nil {
		return "no error"
	}
	return problem.Describe(err)
}

func contains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}

func TestWhatWeWriteIsValid(t *testing.T) {
	key := testpub.NewKey(t)
	edit := must(author.Add(must(author.New(acme, testpub.NewKey(t).Public())).Text, key.Public()))
	doc := must(did.ParseDocument(string(edit.Text)))
	if err := (did.W3CSpecValidator{}).Validate(*doc); err != nil || !key.PublicKey.Equal(must(doc.AssertionMethod[1].PublicKey())) {
		t.Errorf("error %v in\n%s", err, edit.Text)
	}
	contains(t, edit.KeyID, acme+"#"+must(jws.Thumbprint(key.Public())))
}

func TestAdd(t *testing.T) {
	signer := testpub.NewSigner(t, "acme.example")
	if edit := must(author.Add([]byte(signer.Document()), signer.Key.Public())); edit.Changed || edit.KeyID != acme+"#key" {
		t.Errorf("a key that is there under another id: %+v", edit)
	}
	ours := must(author.New(acme, signer.Key.Public()))
	unlisted := jsondoc.Of(ours.Document).Without("assertionMethod")
	if edit := must(author.Add([]byte(unlisted), signer.Key.Public())); !jsondoc.Equal(jsondoc.Value(edit.Text), jsondoc.Value(ours.Text)) {
		t.Errorf("a key that was there but not authorized:\n%s", edit.Text)
	}
	// go-did panics on these.
	must(author.Add([]byte(`{"id":"`+acme+`","verificationMethod":[null],"assertionMethod":[""]}`), signer.Key.Public()))

	for want, doc := range map[string]string{
		"another method has the id": strings.ReplaceAll(testpub.NewSigner(t, "acme.example").Document(), acme+"#key", ours.KeyID),
		"must be an array":          `{"id":"` + acme + `","assertionMethod":"#key"}`,
		"not a root did:web":        `{"id":"` + acme + `:team"}`,
		"line 1":                    `{"id":`,
	} {
		contains(t, refusal(author.Add([]byte(doc), signer.Key.Public())), want)
	}
	contains(t, refusal(author.New(acme, ed25519.PublicKey(make([]byte, 32)))), "the key is Ed25519")
	contains(t, refusal(author.New("acme.example", signer.Key.Public())), "not a root did:web")
}

func TestRemove(t *testing.T) {
	signer := testpub.NewSigner(t, "acme.example")
	one := []byte(jsondoc.Value(signer.Document()).Set("authentication", `["#key"]`))
	two := must(author.Add(one, testpub.NewKey(t).Public())).Text
	for _, kid := range []string{acme + "#key", "#key", "key"} {
		if edit := must(author.Remove(two, kid, author.RemoveOptions{})); strings.Contains(string(edit.Text), `#key"`) || len(edit.Document.Keys()) != 1 {
			t.Errorf("%s:\n%s", kid, edit.Text)
		}
	}
	for _, kid := range []string{"other", "did:web:other.example#key"} {
		contains(t, refusal(author.Remove(two, kid, author.RemoveOptions{Force: true})), "its signing keys are ["+acme+"#key")
	}
	contains(t, refusal(author.Remove(one, "key", author.RemoveOptions{})), "the last key")
	must(author.Remove(one, "key", author.RemoveOptions{Force: true}))

	entry := testpub.Entry("urn:air:acme.example:a", "", "{}")
	signed := testpub.Manifest(signer.Sign(catalog.ARD, entry))
	for _, m := range []jsondoc.Value{
		signed, testpub.Manifest(signer.Sign(catalog.AICatalog, entry)), signer.Snapshot(testpub.Manifest()),
		testpub.Manifest(entry.SetText("type", "application/ai-catalog+json").Set("data", signed)),
	} {
		o := author.RemoveOptions{Manifests: map[string]*catalog.Manifest{"ard.json": testpub.Parse(t, m)}}
		contains(t, refusal(author.Remove(two, "key", o)), "ard.json is still signed")
		o.Force = true
		must(author.Remove(two, "key", o))
	}
}

func TestRemoveTakesEveryIDOfTheKey(t *testing.T) {
	doc := jsondoc.Value(testpub.NewSigner(t, "acme.example").Document())
	for _, member := range []string{"verificationMethod", "assertionMethod"} {
		list := doc.Get(member)
		doc = doc.Set(member, list[:len(list)-1]+","+jsondoc.Value(strings.ReplaceAll(string(list[1:]), "#key", "#twin")))
	}
	contains(t, refusal(author.Remove([]byte(doc), "key", author.RemoveOptions{})), "the last key")
	if edit := must(author.Remove([]byte(doc), "key", author.RemoveOptions{Force: true})); len(edit.Document.Keys()) > 0 {
		t.Errorf("the key can still sign:\n%s", edit.Text)
	}
}

func TestRealDocumentsKeepAllTheyHave(t *testing.T) {
	for _, path := range testpub.Glob(t, filepath.Join(testpub.Shared(t, "did"), "*.json")) {
		before, key := must(os.ReadFile(path)), testpub.NewKey(t)
		if filepath.Base(path) == "path-did.json" {
			contains(t, refusal(author.Add(before, key.Public())), "not a root did:web")
			continue
		}
		edit := must(author.Add(before, key.Public()))
		if _, ok := edit.Document.Find(key.Public()); !ok {
			t.Errorf("%s does not authorize the new key", path)
		}
		after := must(author.Remove(edit.Text, edit.KeyID, author.RemoveOptions{Force: true})).Text
		if got := strings.Replace(string(after), ",\n    \"verificationMethod\": []", "", 1); got != string(before) {
			t.Errorf("%s, with a key added and removed:\n%s", path, got)
		}
	}
}
