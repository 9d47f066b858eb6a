// Package payload computes the bytes that each format signs. The signer and
// the verifier both get them here and nowhere else.
package payload

import "github.com/ardsign/ardsign/internal/format/jsondoc"

// Object returns what an "ai-catalog" trust manifest or a "snapshot" signs: the
// object less its own signature.jws and additionalSignatures. The omissions
// are not recursive.
func Object(v jsondoc.Value) ([]byte, error) {
	return v.Map(func(name string, member jsondoc.Value) jsondoc.Value {
		switch name {
		case "additionalSignatures":
			return ""
		case "signature":
			return member.Without("jws")
		}
		return member
	}).Canonical()
}

// ARD returns what an "ard" trust manifest signs.
func ARD(trustManifest jsondoc.Value) ([]byte, error) {
	return trustManifest.Without("signature").Canonical()
}

// WholeEntry returns what a "whole-entry" signature signs.
func WholeEntry(entry jsondoc.Value) ([]byte, error) {
	return entry.Set("trustManifest", entry.Get("trustManifest").Without("signature")).Canonical()
}

// Entry returns the bytes whose digest binds a trust manifest to the whole of
// its entry: all but the trust manifests.
func Entry(entry jsondoc.Value) ([]byte, error) {
	return WithoutTrust(entry).Canonical()
}

// WithoutTrust returns an entry less its trust manifests.
func WithoutTrust(entry jsondoc.Value) jsondoc.Value {
	return entry.Without("trustManifest", "trustManifests")
}
