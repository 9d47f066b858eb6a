package audit

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/claims"
	"github.com/ardsign/ardsign/internal/identity"
	"github.com/ardsign/ardsign/internal/jsondoc"
	"github.com/ardsign/ardsign/internal/limit"
	"github.com/ardsign/ardsign/internal/problem"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// A view is a record with its signatures judged, ready to be compared.
type view struct {
	indexedLeaf
	root     jsondoc.Value
	snapshot verify.Signature
	local    []string
	keys     []Key
	hasKey   map[Key]bool
	entries  []*entry // inline nested ones after their parent
}

type entry struct {
	*catalog.Entry
	verdict   verify.Verdict
	authentic bool
	// opened says that this is an inline manifest whose entries are in the view.
	opened bool
	// content is the digest of the artifact, or "" if that is not pinned.
	content catalog.Digest
}

// view judges a leaf. released is the first release of the same manifest, if
// there is one: it vouches for an SVID that has expired before an observation.
func (a *Auditor) view(ctx context.Context, l indexedLeaf, released *tlog.Leaf) (*view, error) {
	ids, loggedAt := a.SPIFFEIDs, l.Leaf.Time
	if l.Leaf.Kind == tlog.Observation && released != nil && identity.IsSPIFFE(released.Signer) {
		if loggedAt = released.Time; len(ids) == 0 {
			ids = []string{released.Signer}
		}
	}
	r, err := a.load(ctx, l, ids)
	if err != nil {
		return nil, err
	}
	r.loggedAt = loggedAt
	result := r.verifier.Signatures(ctx, r.manifest, r.source())
	v := &view{indexedLeaf: l, root: jsondoc.Value(r.manifest.JSON()), snapshot: result.Snapshot(), local: r.evidence.Local, hasKey: map[Key]bool{}}
	v.addKey(v.snapshot)
	v.addEntries(ctx, r, result, 0)
	for _, e := range v.entries {
		if e.content, err = a.content(ctx, e.Entry); err != nil {
			return nil, r.fail(problem.KindOf(err), err)
		}
	}
	return v, ctx.Err()
}

func (v *view) addEntries(ctx context.Context, r *record, result *verify.Result, depth int) {
	for _, e := range result.Entries() {
		inner := inline(e.Claimed(), depth)
		v.entries = append(v.entries, &entry{Entry: e.Claimed(), verdict: e.Verdict(), authentic: e.Authentic(), opened: inner != nil})
		for _, s := range e.Signatures() {
			if s.Role == verify.Publisher {
				v.addKey(s)
			}
		}
		if inner != nil {
			v.addEntries(ctx, r, r.verifier.Signatures(ctx, inner, verify.Source{LoggedAt: r.loggedAt, Parent: result}), depth+1)
		}
	}
}

func (v *view) addKey(s verify.Signature) {
	k := Key{Signer: s.Signer}
	if !identity.IsSPIFFE(s.Signer) {
		k.Thumbprint = s.Key
	}
	if s.Status == verify.Verified && !v.hasKey[k] {
		v.keys, v.hasKey[k] = append(v.keys, k), true
	}
}

// inline returns the manifest that an entry holds, or nil.
func inline(e *catalog.Entry, depth int) *catalog.Manifest {
	if !e.IsNested() || e.Data() == "" || depth >= limit.NestingDepth.Max {
		return nil
	}
	m, _ := e.Inline() // one that is unreadable is compared as plain data
	return m
}

// allEntries yields the entries of m and of the manifests inline in it.
func allEntries(m *catalog.Manifest, depth int) iter.Seq[*catalog.Entry] {
	return func(yield func(*catalog.Entry) bool) {
		for _, e := range m.Entries() {
			if !yield(e) {
				return
			}
			if inner := inline(e, depth); inner != nil {
				for child := range allEntries(inner, depth+1) {
					if !yield(child) {
						return
					}
				}
			}
		}
	}
}

// content names an entry's artifact. Inline data is hashed here, whatever digest
// it claims. A nested manifest is hashed without its signatures, or each renewal
// would look like a swap.
func (a *Auditor) content(ctx context.Context, e *catalog.Entry) (catalog.Digest, error) {
	data := jsondoc.Value(e.Data())
	if e.IsNested() && data == "" && e.Version() != "" {
		var err error
		if data, err = a.artifactJSON(ctx, e); err != nil {
			return "", err
		}
	} else if e.IsNested() {
		data = quietManifest(data, 0)
	}
	if data == "" {
		return e.Digest(), nil
	}
	canonical, err := data.Canonical()
	if err != nil {
		canonical = []byte(data)
	}
	return catalog.Sum(canonical), nil
}

// artifactJSON returns a pinned artifact, if the log has it and it is JSON.
func (a *Auditor) artifactJSON(ctx context.Context, e *catalog.Entry) (jsondoc.Value, error) {
	data, err := a.artifact(ctx, e)
	if err != nil {
		return "", err
	}
	doc, _ := jsondoc.Parse(data) // other bytes are compared by digest alone
	if e.IsNested() {
		return quietManifest(doc.Root, 0), nil
	}
	return doc.Root, nil
}

// signedClaims returns who, beside the publisher, has signed a trust manifest
// of e, and the attestations in all that are signed. Both are sorted.
func (e *entry) signedClaims() (contributors []string, attestations []attestation) {
	for _, t := range claims.Of(jsondoc.Value(e.JSON())) {
		if t.Signature == nil || t.Signature.JWS == "" {
			continue
		}
		// A publisher that moves to another of its identities keeps its claims.
		issuer := t.Signature.Signer
		if identity.Aligned(issuer, e.Publisher()) {
			issuer = e.Publisher()
		} else {
			contributors = append(contributors, issuer)
		}
		for a := range t.Attestations.Elements() {
			attestations = append(attestations, attestation{issuer, a.Get("type").Text()})
		}
	}
	slices.Sort(contributors)
	slices.SortFunc(attestations, attestation.compare)
	return slices.Compact(contributors), slices.Compact(attestations)
}

type attestation struct{ issuer, typ string }

func (a attestation) compare(b attestation) int {
	if a.issuer != b.issuer {
		return strings.Compare(a.issuer, b.issuer)
	}
	return strings.Compare(a.typ, b.typ)
}
