package author

import (
	"maps"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/jws"
	"github.com/ardsign/ardsign/internal/tree"
)

// methodLists are the members that hold methods, or references to them.
var methodLists = []string{
	"verificationMethod", "assertionMethod", "authentication", "keyAgreement",
	"capabilityInvocation", "capabilityDelegation", "publicKey",
}

// RemoveOptions say what a removal must not break.
type RemoveOptions struct {
	// Manifests are those that must go on verifying, by the names to call them.
	Manifests map[string]*catalog.Manifest
	// Force removes even the last key, or one that a manifest needs.
	Force bool
}

// Remove removes a method, every reference to it, and any other id under which its
// key can sign. kid is its whole id, or the fragment.
func Remove(document []byte, kid string, o RemoveOptions) (Edit, error) {
	parsed, doc, err := parse(document)
	if err != nil {
		return Edit{}, err
	}
	if !strings.HasPrefix(kid, "did:") {
		kid = parsed.ID() + "#" + strings.TrimPrefix(kid, "#")
	}
	root := doc.Root
	for _, name := range methodLists {
		list := slices.Collect(root.Get(name).Elements())
		if slices.ContainsFunc(list, hasID(kid)) {
			root = root.Set(name, jsondoc.Array(slices.DeleteFunc(list, hasID(kid))...))
		}
	}
	if root == doc.Root || !strings.HasPrefix(kid, parsed.ID()+"#") {
		ids := []string{}
		for _, key := range parsed.Keys() {
			ids = append(ids, key.ID)
		}
		return Edit{}, problem.BadInput.Errorf("the DID document has no key %s", kid).
			WithHint("its signing keys are [%s]", strings.Join(ids, ", "))
	}
	edit, err := render(doc, root, kid)
	if err != nil {
		return Edit{}, err
	}
	if removed, err := parsed.Key(kid); err == nil {
		if twin, canStillSign := edit.Document.Find(removed.Public); canStillSign {
			edit, err = Remove(edit.Text, twin.ID, o)
			if err != nil {
				return Edit{}, err
			}
			edit.KeyID = kid
		}
	}
	if o.Force {
		return edit, nil
	}
	if root.Get("assertionMethod") != doc.Root.Get("assertionMethod") && len(edit.Document.Keys()) == 0 {
		return Edit{}, problem.Refused.Errorf("%s is the last key that can sign", kid).
			WithHint("add another first with ardsign keygen or ardsign did add; if this one was stolen, use %s",
				option.Force)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Manifests)) {
		if needs(o.Manifests[name], kid) {
			return Edit{}, problem.Refused.Errorf("%s is still signed with %s", name, kid).
				WithHint("sign it with another key first; if this one was stolen, use %s", option.Force)
		}
	}
	return edit, nil
}

// needs reports whether any signature in m, or in a manifest inline in it, names kid.
func needs(m *catalog.Manifest, kid string) bool {
	top := tree.Inline(m)
	for doc := range top.Documents() {
		if names(claims.Snapshot(doc.Manifest), kid) {
			return true
		}
	}
	for e := range top.All() {
		for _, t := range claims.OfEntry(e.Entry) {
			if names(t.Signature, kid) {
				return true
			}
		}
	}
	return false
}

func names(s *claims.Signature, kid string) bool {
	if s == nil {
		return false
	}
	parsed, err := jws.Parse(s.JWS)
	return err == nil && parsed.Kid == kid
}
