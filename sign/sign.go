// Package sign pins what a manifest points to, attaches attestations, withdraws
// releases, and signs. It edits the manifest's text in place: member order,
// indentation, line ends and unknown members stay, and a second run changes nothing.
//
// It takes any [crypto.Signer]. Package keys opens one from a file, a KMS or
// the SPIFFE Workload API.
package sign

import (
	"bytes"
	"context"
	"crypto"
	"crypto/x509"
	"net/http"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// Options say who signs, and what. Key and one of DID and Chain are required.
type Options struct {
	// Key must be safe for concurrent use. With a DID, it is a P-256 key.
	Key crypto.Signer
	// DID is the signer's root did:web.
	DID string
	// Chain is the signer's X.509-SVID, leaf first.
	Chain []*x509.Certificate
	// SPIFFEIDs are the publisher's other workloads, whose unsigned or stale
	// claims it signs as its own. One may end in "/*".
	SPIFFEIDs []string

	// Formats are the signatures to write. None means AICatalog, ARD and
	// Snapshot. The signer's earlier signatures in any other are removed,
	// but Snapshot alone leaves the entries as they are.
	Formats []catalog.Format
	// Expires is how long a new signature lasts. Zero is 90 days.
	Expires time.Duration
	// URL is signed with the snapshot, and says which of its host's manifests
	// this is. If empty, the URL that the manifest has is kept.
	URL string
	// Location is where the result will be served, if that is known. It stands
	// in for a URL that is missing, or that names another file of its folder.
	Location string

	// Previous is the last release, for a manifest that a build has written
	// afresh: see [CarryOver]. Its claims are signed as the signer's own, so the
	// caller must have verified it.
	Previous *catalog.Manifest

	// AllowUnpinned signs an entry by its URL alone, and leaves an attestation
	// without a digest, when the bytes cannot be had.
	AllowUnpinned bool
	// Unpinned lists identifiers to sign by URL alone, without trying.
	Unpinned []string
	// Repin accepts bytes from the network that differ from their digest.
	Repin bool
	// ReleaseOnly signs an entry's identifier, type, version and digest, and
	// leaves its URL and other members free for a mirror to change.
	ReleaseOnly bool
	// Force signs anew even where a signature still holds.
	Force bool

	// Contributor signs the signer's own claims about other publishers' entries.
	Contributor bool
	// Entries lists the identifiers that a contributor signs. None means the
	// entries that hold its trust manifest or, if none does, all. A run that has
	// new claims to sign carries old ones over only to the entries listed here.
	Entries []string

	// HTTPClient fetches artifacts and attestations. Nil is a client that
	// refuses private addresses.
	HTTPClient *http.Client
	// Resolver finds the signer's DID document. Nil resolves with HTTPClient.
	Resolver *didweb.Resolver
	// Now is the clock. Nil is [time.Now].
	Now func() time.Time
	// Progress, if set, is called as entries are signed, from many goroutines.
	Progress func(done, total int)
}

// A Result is an edited manifest.
type Result struct {
	// Text is the whole manifest, in UTF-8 with no byte order mark.
	Text []byte
	// Changed is false if Text is what was read.
	Changed bool
	// Notes say what was done, or left undone, that the user may not expect.
	Notes []Note
	// Signer is the DID or SPIFFE ID that signed.
	Signer string
	// Entries counts the entries that were signed, attested or withdrawn.
	Entries int
	// Made and Kept count the signatures that are new, and those that still held.
	Made, Kept int
}

// Manifest signs the entries of m that the signer publishes, and then m as a
// whole. A signature by the same key that still holds, with over half its life
// left, is kept, and costs no use of the key.
//
// An entry gets "trustManifests" for AI Catalog and "trustManifest" for ARD, and the
// root gets "signature". Manifest adds what those need and m lacks: "specVersion",
// "host", each "digest" and a "trustSchema". A host.identifier that is the signer's
// bare domain or https origin becomes its DID. For an SVID, a missing one becomes
// spiffe://DOMAIN.
//
// An unsigned trustManifest whose identity is missing, is an object or lies on the
// signer's domain is signed as the signer's own. Its old identity is kept in the
// extension io.github.ardsign.formerIdentity.
//
// Manifest fails if the signer's DID document does not authorize the key, and warns
// if that document cannot be had. When several entries are at fault, the error
// is one from [errors.Join] that lists them all.
func Manifest(ctx context.Context, m *catalog.Manifest, o Options) (Result, error) {
	r, err := newRun(ctx, o)
	if err != nil {
		return Result{}, err
	}
	if o.Previous == nil {
		return r.sign(ctx, m)
	}

	carried, err := CarryOver(m, o.Previous, r.signer.domain)
	if err != nil {
		return Result{}, err
	}
	r.notes = append(r.notes, carried.Notes...)
	continued, err := catalog.Parse(carried.Text)
	if err != nil {
		return Result{}, err
	}
	result, err := r.sign(ctx, continued)
	if err != nil {
		return Result{}, err
	}

	// A build that changed nothing gets the last release back to the byte,
	// whatever order its members were put back in.
	if m.Signature() == "" && result.Made == 0 && isSameJSON(result.Text, o.Previous) {
		result.Text = []byte(o.Previous.Text())
	}
	result.Changed = string(result.Text) != m.Text()
	return result, nil
}

func isSameJSON(text []byte, m *catalog.Manifest) bool {
	return jsondoc.Equal(jsondoc.Value(bytes.TrimSpace(text)), jsondoc.Of(m))
}
