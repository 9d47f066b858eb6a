package audit

import (
	"context"
	"errors"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/verify"
)

// A view is a record with its signatures judged, ready to be compared.
type view struct {
	*record
	snapshot verify.Signature
	// keys made the publishers' signatures that verified, and contributorKeys the others'.
	keys, contributorKeys []Key
	// unproven are the signers for publishers whose keys the log lacks.
	unproven map[string]bool
	entries  []*entry // nested ones after their parent
}

type entry struct {
	*tree.Entry
	// The rest is nil in a view that serves only to list changes.
	judged        *verify.Entry
	contributions []contribution
	// stated holds the attached statements that are not known to be bad, and statedTypes the types of all.
	stated      map[attestation]bool
	statedTypes map[string]bool
	// nestedSnapshot is the verdict on the root of the manifest that it holds, if that was opened.
	nestedSnapshot *verify.Signature
}

// name falls back on the place of an entry that is too malformed to have one.
func name(e *tree.Entry) string {
	if e.Identifier() == "" {
		return e.Pointer()
	}
	return e.Identifier()
}

// isStored reports whether e is a manifest at a URL that was opened from the log.
func (e *entry) isStored() bool { return e.Nested != nil && !e.Nested.IsInline() }

// lacksKeys reports whether a signature could not be judged, because its keys are not known.
func lacksKeys(v verify.Verdict) bool {
	return v.Reason == verify.IdentityUnavailable || v.Reason == verify.BundleMissing
}

// mayBeValid reports whether a signature is not known to be bad or absent.
func mayBeValid(v verify.Verdict) bool { return v.Status == verify.Verified || lacksKeys(v) }

// loadFor loads a leaf of a host, and says as of when to judge it. The first
// release of the same manifest vouches for an SVID that expired before an observation.
func (a *Auditor) loadFor(ctx context.Context, h *hostState, l indexedLeaf) (*record, verify.Source, error) {
	ids, source := a.SPIFFEIDs, l.source()
	if !l.isRelease() {
		i := h.firstRelease(l.Leaf.Manifest)
		if i >= 0 && identity.ProfileOf(h.Leaves[i].Leaf.Signer).Certified() {
			source = h.Leaves[i].source()
			if len(ids) == 0 {
				ids = []string{h.Leaves[i].Leaf.Signer}
			}
		}
	}
	r, err := a.load(ctx, l, ids)
	return r, source, err
}

// view judges a leaf of a host.
func (a *Auditor) view(ctx context.Context, h *hostState, l indexedLeaf) (*view, error) {
	r, source, err := a.loadFor(ctx, h, l)
	if err != nil {
		return nil, err
	}
	return r.view(ctx, source)
}

func (r *record) view(ctx context.Context, source verify.Source) (*view, error) {
	v, root, err := r.open(ctx)
	if err != nil {
		return nil, err
	}
	v.judge(ctx, root, source)
	return v, ctx.Err()
}

var errNotInLog = errors.New("the log does not hold it")

// open lists a record's entries, with those of the nested manifests that the log holds.
func (r *record) open(ctx context.Context) (*view, *tree.Document, error) {
	walker := tree.Walker{Fetch: func(ctx context.Context, link *tree.Entry) ([]byte, error) {
		data, err := r.artifact(ctx, link.Entry)
		if data == nil && err == nil {
			return nil, errNotInLog
		}
		return data, err
	}}
	root := walker.Walk(ctx, "", r.manifest)
	v := &view{record: r, unproven: map[string]bool{}}
	for e := range root.All() {
		if _, unread := errors.AsType[*blobError](e.Unopened); unread {
			return nil, nil, r.fail(problem.KindOf(e.Unopened), e.Unopened)
		}
		v.entries = append(v.entries, &entry{Entry: e})
	}
	return v, root, nil
}

func (v *view) judge(ctx context.Context, root *tree.Document, source verify.Source) {
	results := map[*tree.Document]*verify.Result{}
	verdicts := map[*tree.Entry]*verify.Entry{}
	for d := range root.Documents() {
		if d != root {
			source.Domain = ""
			source.Parent = results[d.Link.In]
		}
		results[d] = v.verifier.Signatures(ctx, d.Manifest, source)
		for i, judged := range results[d].Entries() {
			verdicts[d.Listed[i]] = judged
		}
	}

	v.snapshot = results[root].Snapshot()
	v.addKey(v.snapshot)
	for _, e := range v.entries {
		e.judged = verdicts[e.Entry]
		if e.Nested != nil {
			e.nestedSnapshot = new(results[e.Nested].Snapshot())
		}
		for _, s := range e.judged.Signatures() {
			if s.Role == verify.Publisher {
				v.addKey(s)
			}
		}
		e.listContributions()
		for _, c := range e.contributions {
			if c.verdict.Status == verify.Verified {
				v.contributorKeys = append(v.contributorKeys, c.key)
			}
		}
	}
	v.keys, v.contributorKeys = distinct(v.keys), distinct(v.contributorKeys)
}

// distinct returns the first of each value, in order.
func distinct[T comparable](values []T) []T {
	var list []T
	seen := map[T]bool{}
	for _, v := range values {
		if !seen[v] {
			list = append(list, v)
		}
		seen[v] = true
	}
	return list
}

func keyOf(s verify.Signature) Key {
	k := Key{Signer: shorten(s.Signer)}
	if !identity.ProfileOf(s.Signer).Certified() {
		k.Thumbprint = s.Key
	}
	return k
}

func (v *view) addKey(s verify.Signature) {
	k := keyOf(s)
	if s.Status == verify.Verified {
		v.keys = append(v.keys, k)
	}
	if lacksKeys(s.Verdict) {
		v.unproven[k.Signer] = true
	}
}

// isUnopened reports whether e is a nested manifest whose entries are not in
// the view. Inline data that is no manifest is compared as plain data instead.
func (e *entry) isUnopened() bool {
	_, isUnreadable := errors.AsType[*tree.UnreadableError](e.Unopened)
	return e.Unopened != nil && (e.URL() != "" || !isUnreadable)
}

// unopened names the nested manifests whose entries are not in the view.
func (v *view) unopened() []string {
	var names []string
	for _, e := range v.entries {
		if e.isUnopened() {
			names = append(names, shorten(name(e.Entry)))
		}
	}
	return names
}

// unopenedContent is the content of a pinned manifest that was not opened. Its
// digest says nothing, since a renewal changes it too.
const unopenedContent catalog.Digest = "pinned"

// content names what an entry's version is held to, or is "" if nothing. Inline
// data is hashed here, whatever digest it claims. A nested manifest is hashed
// without its signatures, or each renewal would look like a swap.
func (e *entry) content() catalog.Digest {
	data := jsondoc.Value(e.Data())
	switch {
	case e.Version() == "", data == "" && e.Digest() == "":
		return ""
	case e.Nested != nil:
		data = stableManifest(e.Nested)
	case data == "" && e.IsNested():
		return unopenedContent
	case data == "":
		return e.Digest()
	}
	canonical, err := data.Canonical()
	if err != nil {
		canonical = []byte(data)
	}
	return catalog.Sum(canonical)
}
