package judge

import (
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/verify"
)

// Whoever reads a filtered manifest takes all of it as checked. So it holds
// nothing that was not verified or approved.

// PassedOnRoot returns the members, other than entries, of a filtered manifest.
// They are the source's only if there is one root, and its snapshot holds.
func (r *Report) PassedOnRoot() jsondoc.Value {
	const plain jsondoc.Value = `{"specVersion":"` + catalog.SpecVersion + `"}`
	if len(r.Sources) != 1 || r.Sources[0].search != nil || len(r.Sources[0].Roots) != 1 {
		return plain
	}
	d := r.Sources[0].Roots[0]
	if !d.isTrusted || r.decider.age(d).result != pass || d.Evidence.history.result != pass {
		return plain
	}
	root := jsondoc.Of(d.node).Without("entries", "signature", "additionalSignatures")
	// What is left is another document, and has no claim to the source's history.
	if extensions := root.Get("extensions"); extensions.Get(claims.ManifestExtension) != "" {
		root = root.Set("extensions", extensions.Without(claims.ManifestExtension).OrAbsent())
	}
	return root
}

// PassedOn returns an allowed entry for a filtered manifest, laid out as its author had it.
func (a Allowed) PassedOn() jsondoc.Value {
	e := a.basis
	original := jsondoc.Of(e.Claimed())
	entry := e.withoutUnverifiedClaims(original)
	signed := e.Verified.Signed()
	if signed.Coverage() == verify.CoversRelease {
		// The url stays, since the bytes there were found to match the signed digest.
		entry = entry.Filter(func(name string) bool {
			return signed.Covers(name) || name == "url" || name == "trustManifest" || name == "trustManifests"
		})
	}
	// Without the digest, the next reader would take whatever the url serves by then.
	if a.isApproved() && e.Claimed().URL() != "" {
		entry = entry.SetText("digest", string(a.Digest()))
	}
	if entry == original {
		return original
	}
	rendered, _ := jsondoc.Document{Text: string(original), Root: original}.Render(entry) // it is no deeper than it was
	return jsondoc.Value(rendered)
}

// withoutUnverifiedClaims drops the trust manifests that did not verify, and
// from the rest what their signatures leave out.
func (e *Entry) withoutUnverifiedClaims(entry jsondoc.Value) jsondoc.Value {
	signatures := e.Verified.Signatures()
	// The publisher signed all of them, and its signature would not survive their removal.
	if slices.ContainsFunc(signatures, func(s verify.Signature) bool {
		return s.Format == catalog.WholeEntry && s.Status == verify.Verified
	}) {
		return entry
	}

	listed := slices.Collect(entry.Get("trustManifests").Elements())
	var kept []jsondoc.Value
	for i, t := range listed {
		if signatures[i].Status == verify.Verified {
			kept = append(kept, t.Without("additionalSignatures"))
		}
	}
	if !slices.Equal(kept, listed) {
		entry = entry.Set("trustManifests", jsondoc.Array(kept...).OrAbsent())
	}
	hasSingular := len(signatures) > len(listed)
	if hasSingular && signatures[len(listed)].Status != verify.Verified {
		entry = entry.Without("trustManifest")
	}
	return entry
}
