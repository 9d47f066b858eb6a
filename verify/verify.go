// Package verify gives each entry of a manifest a verdict.
//
// An entry is verified when a signature by its publisher holds, is about this
// release, is current, and the artifact matches the signed digest. The
// publisher is the domain in the identifier; it signs as its root did:web, or
// as a SPIFFE ID of its trust domain that the caller lists. That proves who
// published the entry, and nothing about whether the resource is safe.
//
// [Verifier.Verify] makes every check. A caller that must decide before any
// request reaches an entry's hosts uses [Verifier.Signatures], and then checks
// the attestations and artifacts that it wants. Package gate does so, and also
// follows nested manifests and checks log proofs.
package verify

import (
	"context"
	"crypto/x509"
	"net/http"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
)

// Options configure a [Verifier]. The zero value verifies did:web signatures
// over the public internet.
type Options struct {
	// HTTPClient makes the requests. Nil is a client that refuses private
	// addresses; any other is used as it is, within the limits on size and time.
	HTTPClient *http.Client
	// Resolver finds DID documents. Nil is one that uses HTTPClient and Now.
	Resolver *didweb.Resolver
	// Now is the clock. Nil is [time.Now].
	Now func() time.Time

	// AllowUnpinned accepts an entry that has no digest, if its url is signed.
	// The bytes at that url are then not authenticated.
	AllowUnpinned bool
	// ValidFor fails a signature that lapses within this time.
	ValidFor time.Duration
	// MaxSigners bounds the DIDs resolved for one manifest and those nested in
	// it. Zero is 500.
	MaxSigners int

	// SPIFFEBundles returns the roots that the caller trusts for a trust
	// domain, or nil if it knows of none. A slice that is empty but not nil is
	// the trust domain's word to trust nobody.
	SPIFFEBundles func(ctx context.Context, trustDomain string) ([]*x509.Certificate, error)
	// SPIFFEIDs are the workloads that speak for their trust domain. A final
	// "/*" stands for all below.
	SPIFFEIDs []string
}

// A Verifier checks manifests. It is safe for concurrent use.
type Verifier struct{ opts Options }

// New returns a Verifier, or says what is wrong with opts.
func New(opts Options) (*Verifier, error) {
	for _, pattern := range opts.SPIFFEIDs {
		if !identity.IsSPIFFEPattern(pattern) {
			return nil, problem.BadInput.Errorf("%q is not a SPIFFE ID", pattern).
				WithHint("write spiffe://acme.example/ci/release, or spiffe://acme.example/ci/* for all below a path")
		}
	}
	if opts.ValidFor < 0 {
		return nil, problem.BadInput.Errorf("ValidFor is negative")
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.Resolver == nil {
		opts.Resolver = &didweb.Resolver{HTTPClient: opts.HTTPClient, Now: opts.Now}
	}
	opts.SPIFFEIDs = slices.Clone(opts.SPIFFEIDs)
	return &Verifier{opts}, nil
}

// A Source is what the caller knows about a manifest beyond its bytes.
type Source struct {
	// Domain is set if the manifest was found by resolving it. A snapshot
	// signature must then be that domain's, with or without "www.".
	Domain string
	// LoggedAt is a time at which a verified log proof shows that the manifest
	// existed. An SVID that has since expired is judged as of then, so never
	// take this from the manifest.
	LoggedAt time.Time
	// LoggedUnder is the host in that proof's leaf, by default the manifest's
	// own. LoggedAt counts only for that publisher's entries and snapshot: in
	// another host's history, nobody who owns the SVID would see its use.
	LoggedUnder string
	// WitnessedAt, if set, is when witnesses confirmed that proof. Such an SVID
	// must hold then too.
	WitnessedAt time.Time
	// Parent is the result for the manifest that this one is nested in. The two
	// share MaxSigners, and no authority.
	Parent *Result
	// Earlier, if set, is a result for this manifest or another version of it. A signature is not
	// computed again if its entry's text and its key are the same. The verdicts are as without it.
	Earlier *Result
	// Select, if set, picks the entries to judge.
	Select func(*catalog.Entry) bool
	// Progress, if set, is called from several goroutines, once for each entry.
	Progress func()
}

// A Result holds the verdicts on one manifest.
type Result struct {
	text     string // the manifest's JSON
	snapshot Signature
	entries  []*Entry
	signers  *signerBudget
}

// Snapshot returns the verdict on the root signature.
func (r *Result) Snapshot() Signature { return r.snapshot }

// Entries returns the verdicts on the entries, in document order.
func (r *Result) Entries() []*Entry { return slices.Clone(r.entries) }

// Verify makes every check on m: signatures, artifacts and attestations. It
// does not open nested manifests. If ctx ends, what is left is inconclusive.
func (v *Verifier) Verify(ctx context.Context, m *catalog.Manifest, src Source) *Result {
	r := v.Signatures(ctx, m, src)
	parallel.Each(len(r.entries), parallel.Network, func(i int) { v.Complete(ctx, r.entries[i]) })
	return r
}

// Snapshot checks the root signature of m and nothing else.
func (v *Verifier) Snapshot(ctx context.Context, m *catalog.Manifest, src Source) Signature {
	src.Select = func(*catalog.Entry) bool { return false }
	return v.Signatures(ctx, m, src).snapshot
}

// Signatures makes the checks that need no request but for the signers' keys.
// An entry that passes them, and whose artifact lies at a url, is inconclusive
// with [ArtifactUnchecked] until [Verifier.CheckArtifact].
func (v *Verifier) Signatures(ctx context.Context, m *catalog.Manifest, src Source) *Result {
	r := &Result{text: m.JSON(), signers: &signerBudget{}}
	if src.Parent != nil && src.Parent.signers != nil {
		r.signers = src.Parent.signers
	}
	for _, e := range m.Entries() {
		if src.Select == nil || src.Select(e) {
			r.entries = append(r.entries, &Entry{claimed: e})
		}
	}
	if src.LoggedUnder == "" {
		src.LoggedUnder = identity.Domain(m.Host())
	}
	c := &check{Options: &v.opts, source: src, now: v.opts.Now(), manifest: m}
	c.run(ctx, r)
	return r
}
