package sign_test

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign"
	"github.com/ardsign/ardsign/verify"
)

const (
	weather    = "urn:air:acme.example:mcp:weather"
	weatherURL = "https://acme.example/weather.json"
	reportURL  = "https://acme.example/soc2.pdf"
	day        = 24 * time.Hour
)

// A world is a publisher and an assessor on a loopback server, and a clock.
type world struct {
	*testing.T
	server         *testpub.Server
	acme, assessor *testpub.Signer
	spiffe         *testpub.CA
	now            time.Time
}

func newWorld(t *testing.T) *world {
	server := testpub.NewServer(t)
	server.Put(weatherURL, `{"name":"weather"}`)
	server.Put(reportURL, "report")
	return &world{t, server, server.Publisher("acme.example"), server.Publisher("assessor.example"), testpub.NewCA(t), time.Now()}
}

// as returns the options for a signer, with those of o that the test cares about.
func (w *world) as(s *testpub.Signer, o sign.Options) sign.Options {
	o.Key = cmp.Or[crypto.Signer](o.Key, s.Key)
	if o.Chain = s.Chain; s.Chain == nil {
		o.DID = s.ID
	}
	o.HTTPClient, o.Now = w.server.Client(), func() time.Time { return w.now }
	return o
}

func (w *world) try(m jsondoc.Value, o sign.Options) (sign.Result, error) {
	if o.DID == "" && o.Chain == nil {
		o = w.as(w.acme, o)
	}
	return sign.Manifest(w.Context(), testpub.Parse(w, m), o)
}

// sign signs m, and checks that a second run changes nothing.
func (w *world) sign(m jsondoc.Value, o sign.Options) (jsondoc.Value, string) {
	w.Helper()
	result, err := w.try(m, o)
	if err != nil {
		w.Fatal(problem.Describe(err))
	}
	o.Force = false
	again, err := w.try(jsondoc.Value(result.Text), o)
	if err != nil || again.Changed || again.Made > 0 {
		w.Fatalf("a second run: error %v; from\n%s\nto\n%s", err, result.Text, again.Text)
	}
	return jsondoc.Value(strings.TrimSpace(string(result.Text))), notesOf(result)
}

func (w *world) refuse(m jsondoc.Value, o sign.Options, kind problem.Kind, want string) {
	w.Helper()
	_, err := w.try(m, o)
	if err == nil {
		w.Fatalf("signed, want a refusal with %q", want)
	}
	if w.contains(problem.Describe(err), want); problem.KindOf(err) != kind {
		w.Errorf("%v is of kind %d, want %d", err, problem.KindOf(err), kind)
	}
}

func (w *world) verify(m jsondoc.Value) *verify.Result {
	v, err := verify.New(w.verifyOptions())
	if err != nil {
		w.Fatal(err)
	}
	return v.Verify(w.Context(), testpub.Parse(w, m), verify.Source{})
}

// verified checks the first entry, and returns the signatures that hold as "format signer".
func (w *world) verified(m jsondoc.Value) string {
	w.Helper()
	result := w.verify(m)
	e := result.Entries()[0]
	if e.Verdict().Status != verify.Verified {
		w.Fatalf("%+v in\n%s", e.Verdict(), m.Indent())
	}
	var held []string
	for _, s := range append(slices.Clone(e.Signatures()), result.Snapshot()) {
		if s.Status == verify.Verified {
			held = append(held, string(s.Format)+" "+s.Signer)
		} else if s.Status != verify.Unsigned {
			held = append(held, string(s.Reason)+" "+s.Signer)
		}
	}
	return strings.ReplaceAll(strings.Join(held, ", "), " "+w.acme.ID, "")
}

func (w *world) contains(got, want string) {
	w.Helper()
	if !strings.Contains(got, want) {
		w.Errorf("got %q, want %q in it", got, want)
	}
}

func (w *world) equal(got, want string) {
	w.Helper()
	if got != want {
		w.Errorf("got %q, want %q", got, want)
	}
}

func notesOf(r sign.Result) string {
	var b strings.Builder
	for _, n := range r.Notes {
		if n.Warning {
			b.WriteString("warning: ")
		}
		b.WriteString(n.Message + "\n")
	}
	return b.String()
}

// manifest returns a manifest of the weather entry, with further members.
func manifest(members string) jsondoc.Value {
	entry := jsondoc.Value(`{"identifier":"` + weather + `","type":"application/json","version":"1","url":"` + weatherURL + `"}`)
	for name, v := range jsondoc.Value("{" + members + "}").Members() {
		entry = entry.Set(name, v)
	}
	return testpub.Manifest(entry)
}

// at follows a path such as "entries/0/digest".
func at(v jsondoc.Value, path string) jsondoc.Value {
	for token := range strings.SplitSeq(path, "/") {
		elements := slices.Collect(v.Elements())
		if i, err := strconv.Atoi(token); err == nil && i < len(elements) {
			v = elements[i]
		} else {
			v = v.Get(token)
		}
	}
	return v
}

// is checks the string, or the compact JSON, at a path.
func (w *world) is(v jsondoc.Value, path, want string) {
	w.Helper()
	if got := cmp.Or(at(v, path).Text(), string(at(v, path).Compact())); got != want {
		w.Errorf("%s is %s, want %s", path, got, want)
	}
}

// edit changes the first entry.
func edit(m jsondoc.Value, name string, value jsondoc.Value) jsondoc.Value {
	return m.Set("entries", jsondoc.Array(at(m, "entries/0").Set(name, value)))
}

// A remoteKey counts its calls, and fails after a number of them.
type remoteKey struct {
	crypto.Signer
	calls, limit atomic.Int64
}

func (k *remoteKey) Sign(rand io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	if n := k.calls.Add(1); k.limit.Load() > 0 && n > k.limit.Load() {
		return nil, problem.Unavailable.Errorf("the KMS is down")
	}
	return k.Signer.Sign(rand, digest, opts)
}

func (w *world) verifyOptions() verify.Options {
	return verify.Options{
		HTTPClient: w.server.Client(), Now: func() time.Time { return w.now }, AllowUnpinned: true,
		SPIFFEIDs: []string{"spiffe://acme.example/*"},
		SPIFFEBundles: func(context.Context, string) ([]*x509.Certificate, error) {
			return []*x509.Certificate{w.spiffe.Root}, nil
		},
	}
}
