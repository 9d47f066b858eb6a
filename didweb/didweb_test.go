package didweb_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/network"
)

const (
	did    = "did:web:acme.example"
	docURL = "https://acme.example/.well-known/did.json"
	method = `{"id":"#key","type":"JsonWebKey2020","controller":"did:web:acme.example","publicKeyJwk":{"kty":"EC","crv":"P-256",` +
		`"x":"axfR8uEsQkf4vOblY6RA8ncDfYEt6zOg9KE5RdiYwpY","y":"T-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU"}}`
	document = `{"id":"did:web:acme.example","verificationMethod":[null,{"id":"#other"},` + method + `],"assertionMethod":["","#other","#key"]}`
)

func ExampleDocument_Key() {
	doc, err := didweb.ParseDocument([]byte(document))
	if err != nil {
		panic(err)
	}
	key, err := doc.Key("did:web:acme.example#key")
	fmt.Println(key.ID, err)
	_, err = doc.Key("did:web:acme.example#retired")
	fmt.Println(err)
	// Output:
	// did:web:acme.example#key <nil>
	// the DID document does not authorize did:web:acme.example#retired: it has no such key
}

func TestKey(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`"#key"]`, `"did:web:acme.example#key"]`, ""},
		{method + `],"assertionMethod":[`, `0],"assertionMethod":[` + method + ",", ""},
		{`"kty"`, `"use":"sig","alg":"ES256","key_ops":["sign","verify"],"kid":"x","kty"`, ""},
		{`"assertionMethod"`, `"authentication"`, "assertionMethod does not list it"},
		{`"assertionMethod"`, `"AssertionMethod"`, "assertionMethod does not list it"},
		{`null`, `{"id":"did:web:acme.example#key"}`, "2 methods"},
		{`"assertionMethod"`, `"keyAgreement":[` + method + `],"assertionMethod"`, "2 methods"},
		{`"controller":"did:web:acme.example"`, `"controller":"did:web:other.example"`, "its controller is not"},
		{`"publicKeyJwk"`, `"publicKeyMultibase"`, "publicKeyJwk is missing"},
		{`"kty"`, `"d":"AA","kty"`, "private member"},
		{`"kty"`, `"use":"enc","kty"`, "does not permit"},
		{`"kty"`, `"alg":"ES384","kty"`, "does not permit"},
		{`"kty"`, `"key_ops":["sign"],"kty"`, "does not permit"},
		{`"P-256"`, `"secp256k1"`, "neither P-256 nor Ed25519"},
		{`"x":"a`, `"x":"b`, "not a point"},
		{`UfU"`, `UfU="`, "not a point"},
		{`"EC","crv":"P-256","x":"`, `"OKP","crv":"Ed25519","x":"AAAA`, "not an Ed25519 key"},
	} {
		doc, err := didweb.ParseDocument([]byte(strings.Replace(document, c.old, c.new, 1)))
		if err != nil {
			t.Fatal(c.new, err)
		}
		key, err := doc.Key(did + "#key")
		testpub.WantError(t, err, c.want)
		if _, found := doc.Find(key.Public); found != (c.want == "") {
			t.Errorf("%s: Find is %v", c.new, found)
		}
	}
	foreign, _ := didweb.ParseDocument([]byte(strings.ReplaceAll(document, `"#key"`, `"did:web:other.example#key"`)))
	_, err := foreign.Key("did:web:other.example#key")
	testpub.WantError(t, err, "it is not did:web:acme.example with a fragment")
	_, err = didweb.ParseDocument([]byte(document + strings.Repeat(" ", 1<<20)))
	testpub.WantError(t, err, "DID document size limit")
}

func TestResolveRefuses(t *testing.T) {
	server := testpub.NewServer(t)
	server.Put("https://cdn.example/did.json", document)
	server.Put("https://acme.example/moved.json", document)
	redirect := func(to string) http.HandlerFunc { return http.RedirectHandler(to, http.StatusFound).ServeHTTP }
	body := func(s string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, s) }
	}
	for want, handler := range map[string]http.HandlerFunc{
		"":                                  redirect("/moved.json"),
		"redirected off its origin":         redirect("https://cdn.example/did.json"),
		"document of did:web:other.example": body(strings.ReplaceAll(document, "acme", "other")),
		"DID document size limit of 1 MiB":  body(document + strings.Repeat(" ", 1<<20)),
		"status 404":                        http.NotFound,
	} {
		server.Handle(docURL, handler)
		_, err := (&didweb.Resolver{HTTPClient: server.Client()}).Resolve(t.Context(), did)
		testpub.WantError(t, err, want)
	}
	_, err := (&didweb.Resolver{HTTPClient: server.Client()}).Resolve(t.Context(), did+":team")
	testpub.WantError(t, err, "not a root did:web")
}

func TestAKidWithABadEscapeNamesNoKey(t *testing.T) {
	for fragment, want := range map[string]string{"#k%zz": "percent escape", "#k%": "percent escape", "#k%2": "percent escape", "#k%2f": ""} {
		doc, err := didweb.ParseDocument([]byte(strings.ReplaceAll(document, "#key", fragment)))
		testpub.WantError(t, err, "")
		_, err = doc.Key(did + fragment)
		testpub.WantError(t, err, want)
		if listed := len(doc.Keys()) == 1; listed != (want == "") {
			t.Errorf("%s: the keys are %v", fragment, doc.Keys())
		}
	}
}

func TestResolveNamesTheFix(t *testing.T) {
	server := testpub.NewServer(t)
	r := &didweb.Resolver{HTTPClient: server.Client()}
	server.Handle(docURL, http.RedirectHandler("https://www.acme.example/.well-known/did.json", http.StatusMovedPermanently).ServeHTTP)
	_, err := r.Resolve(t.Context(), did)
	testpub.WantError(t, err, "exempt that path from the redirect to www.acme.example")
	_, err = r.Resolve(t.Context(), "did:web:shop")
	testpub.WantError(t, err, "shop has no dot")
}

func TestEachRunSeesTheDocumentOnce(t *testing.T) {
	server := testpub.NewServer(t)
	server.Put(docURL, document)
	r := &didweb.Resolver{HTTPClient: server.Client(), TTL: -1}
	for runs := 1; runs <= 2; runs++ {
		ctx := network.WithBudget(t.Context())
		for range 3 {
			_, err := r.Resolve(ctx, did)
			testpub.WantError(t, err, "")
		}
		if got := server.Count(docURL); got != runs {
			t.Errorf("%d requests in %d runs", got, runs)
		}
	}
}

func TestResolveRemembersForABoundedTime(t *testing.T) {
	server, now := testpub.NewServer(t), time.Now()
	server.Put(docURL, document)
	r := &didweb.Resolver{HTTPClient: server.Client(), Now: func() time.Time { return now }}
	for i, wait := range []time.Duration{0, 4 * time.Minute, time.Minute} {
		now = now.Add(wait)
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				if doc, err := r.Resolve(t.Context(), did); err != nil || doc.Local() {
					t.Errorf("%v, or the document counts as local", err)
				}
			})
		}
		if wg.Wait(); server.Count(docURL) != 1+i/2 {
			t.Fatalf("%d requests after round %d", server.Count(docURL), i)
		}
	}
}

func TestOneCallerGivingUpFailsNoOther(t *testing.T) {
	server := testpub.NewServer(t)
	ctx, cancel := context.WithCancel(t.Context())
	left := make(chan struct{})
	server.Handle(docURL, func(w http.ResponseWriter, _ *http.Request) {
		cancel()
		<-left
		fmt.Fprint(w, document)
	})
	r := &didweb.Resolver{HTTPClient: server.Client()}
	_, err := r.Resolve(ctx, did)
	testpub.WantError(t, err, "canceled")
	close(left)
	_, err = r.Resolve(t.Context(), did)
	testpub.WantError(t, err, "")
}

func FuzzDocument(f *testing.F) {
	f.Add([]byte(document))
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, err := didweb.ParseDocument(data)
		if err != nil {
			return
		}
		for _, key := range doc.Keys() {
			if _, found := doc.Find(key.Public); !found || !strings.HasPrefix(key.ID, doc.ID()+"#") {
				t.Fatalf("the key %s of %s cannot be found again, or is another DID's", key.ID, doc.ID())
			}
		}
	})
}
