package audit

import (
	"context"
	"iter"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// A view is a record with its signatures judged, ready to be compared.
type view struct {
	indexedLeaf
	// flaw says what of the record is unreadable. If that is all, root is empty.
	flaw     error
	root     jsondoc.Value
	snapshot verify.Signature
	local    []string
	keys     []Key
	hasKey   map[Key]bool
	// unproven are the signers for publishers whose keys the log lacks.
	unproven map[string]bool
	entries  []*entry // nested ones after their parent
	// unopened names the nested manifests whose entries are not in the view.
	unopened []string
	stored   int // nested manifests read from the log
}

type entry struct {
	*catalog.Entry
	judged *verify.Entry
	parent *entry
	// child is the nested manifest, if its entries are in the view.
	child jsondoc.Value
	// content is the digest of the artifact, unread, or "" if that is not pinned.
	content catalog.Digest
}

// unread is the content of a pinned manifest that was not opened. Its digest
// says nothing, since a renewal changes it too.
const unread catalog.Digest = "pinned"

// stored reports whether e is a manifest at a URL that was opened from the log.
func (e *entry) stored() bool { return e.child != "" && e.Data() == "" }

// liesIn reports whether e is nested, at any depth, in one of these entries.
func (e *entry) liesIn(names map[string]bool) bool {
	return e.parent != nil && (names[e.parent.name()] || e.parent.liesIn(names))
}

// undecided reports whether a signature could not be judged for want of keys.
func undecided(v verify.Verdict) bool {
	return v.Reason == verify.IdentityUnavailable || v.Reason == verify.BundleMissing
}

// mayHold reports whether a signature is not known to be bad or absent.
func mayHold(v verify.Verdict) bool { return v.Status == verify.Verified || undecided(v) }

func (e *entry) mayHold() bool { return e.judged.Authentic() || undecided(e.judged.Verdict()) }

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
	v := &view{
		indexedLeaf: l, flaw: r.flaw, root: jsondoc.Of(r.manifest), snapshot: result.Snapshot(), local: r.evidence.Local,
		hasKey: map[Key]bool{}, unproven: map[string]bool{},
	}
	v.addKey(v.snapshot)
	if err := (walk{a, r, v}).add(ctx, result, nil, 0); err != nil {
		return nil, r.fail(problem.KindOf(err), err)
	}
	return v, ctx.Err()
}

// A walk fills the view of a record.
type walk struct {
	*Auditor
	record *record
	view   *view
}

func (w walk) add(ctx context.Context, result *verify.Result, parent *entry, depth int) error {
	for _, judged := range result.Entries() {
		e := &entry{Entry: judged.Claimed(), judged: judged, parent: parent}
		w.view.entries = append(w.view.entries, e)
		for _, s := range judged.Signatures() {
			if s.Role == verify.Publisher {
				w.view.addKey(s)
			}
		}
		inner, err := w.open(ctx, e, depth)
		if err != nil {
			return err
		}
		if e.content = content(e.Entry, inner, depth); inner == nil {
			continue
		}
		e.child = jsondoc.Of(inner)
		nested := w.record.verifier.Signatures(ctx, inner, verify.Source{LoggedAt: w.record.loggedAt, Parent: result})
		if err := w.add(ctx, nested, e, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// open returns the manifest that an entry holds or pins, or nil.
func (w walk) open(ctx context.Context, e *entry, depth int) (*catalog.Manifest, error) {
	if !e.IsNested() || e.Data() != "" {
		return inline(e.Entry, depth), nil
	}
	if depth < limit.NestingDepth.Max && w.view.stored < limit.Nested.Max {
		data, err := w.artifact(ctx, e.Entry)
		if err != nil {
			return nil, err
		}
		if data != nil {
			w.view.stored++
		}
		if m, err := catalog.Parse(data); err == nil && len(w.view.entries)+len(m.Entries()) <= limit.Entries.Max {
			return m, nil
		}
	}
	w.view.unopened = append(w.view.unopened, e.name())
	return nil, nil
}

func (v *view) addKey(s verify.Signature) {
	k := Key{Signer: s.Signer}
	if !identity.IsSPIFFE(s.Signer) {
		k.Thumbprint = s.Key
	}
	if s.Status == verify.Verified && !v.hasKey[k] {
		v.keys, v.hasKey[k] = append(v.keys, k), true
	}
	if undecided(s.Verdict) {
		v.unproven[s.Signer] = true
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
func content(e *catalog.Entry, inner *catalog.Manifest, depth int) catalog.Digest {
	data := jsondoc.Value(e.Data())
	switch {
	case e.Version() == "":
		return "" // only a stated version is held to its artifact
	case inner != nil:
		data = quietManifest(inner, depth+1)
	case data == "" && e.IsNested() && e.Digest() != "":
		return unread
	case data == "":
		return e.Digest()
	}
	canonical, err := data.Canonical()
	if err != nil {
		canonical = []byte(data)
	}
	return catalog.Sum(canonical)
}
