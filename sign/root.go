package sign

import (
	"cmp"
	"path"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

const specVersion = "1.0"

// editShell signs the snapshot, or removes one that no longer holds. An inline
// manifest is covered by its entry's digest, so it gets a snapshot only if it had ours.
func (r *run) editShell(s *scope, entries entryList) (jsondoc.Value, error) {
	root, old := s.shell, claims.Snapshot(s.Manifest)
	ours := old != nil && !r.Contributor && identity.Domain(old.Signer) == r.signer.domain
	if s.pointer == "" && !r.Contributor && (r.writes(catalog.AICatalog) || r.writes(catalog.Snapshot)) && root.Get("specVersion") == "" {
		root = root.SetText("specVersion", specVersion)
	}
	switch {
	case r.writes(catalog.Snapshot) && (s.pointer == "" || ours):
		root, err := r.describe(s, root)
		if err != nil {
			return "", err
		}
		signedBytes, err := snapshotPayload(entries.values)
		if err != nil {
			return "", err
		}
		return r.signer.seal(catalog.Snapshot, root, signedBytes)
	case ours && old.Signer == r.signer.id:
		r.notef("removed %s/signature, since the snapshot format was left out", s.pointer)
		return root.Without("signature"), nil
	}
	return dropBrokenSnapshot(s, root, entries, &r.notes), nil
}

// dropBrokenSnapshot removes the signature of a root that has changed.
func dropBrokenSnapshot(s *scope, root jsondoc.Value, entries entryList, n *notes) jsondoc.Value {
	if s.Signature() == "" || root == s.shell && !entries.changed {
		return root
	}
	signer := cmp.Or(jsondoc.Value(s.Signature()).Get("signer").Text(), "its host")
	n.warnf("removed the snapshot %s/signature, which no longer holds; the publisher, %s, must sign again", s.pointer, signer)
	return root.Without("signature")
}

// describe adds what a snapshot says of itself: its host, and its URL.
func (r *run) describe(s *scope, root jsondoc.Value) (jsondoc.Value, error) {
	was, extensions := root.Get("host"), root.Get("extensions")
	if err := cmp.Or(wantObject(s.pointer+"/host", was), wantObject(s.pointer+"/extensions", extensions)); err != nil {
		return "", err
	}
	host, err := r.claimHost(was, s.pointer)
	if err != nil {
		return "", err
	}
	if host != was {
		root = root.Set("host", host)
	}
	if old, url := claims.ManifestURL(s.Manifest), r.manifestURL(s); url != old {
		root = root.Set("extensions", extensions.Set(claims.ManifestExtension, extensions.Get(claims.ManifestExtension).SetText("url", url)))
	}
	return root, nil
}

func (r *run) claimHost(host jsondoc.Value, pointer string) (jsondoc.Value, error) {
	named := host.Get("identifier")
	if named != "" && identity.Domain(named.Text()) != r.signer.domain {
		return "", problem.Refused.Errorf("%s/host/identifier: signer %s cannot speak for the host %s", pointer, r.signer.id, named.Compact()).
			WithHint("if the manifest is yours, set it to did:web:%s; if another party serves it, sign only your entries with --format ai-catalog,ard", r.signer.domain)
	}
	if host == "" {
		host = host.SetText("displayName", r.signer.domain)
	}
	switch {
	case !identity.IsSPIFFE(r.signer.id):
		return host.SetText("identifier", r.signer.id), nil
	case named == "":
		return host.SetText("identifier", identity.SPIFFEPrefix+r.signer.domain), nil
	}
	return host, nil
}

// manifestURL keeps the URL that a manifest has, so that its history goes on,
// unless the file is a copy of its neighbour: ard.json to ai-catalog.json.
func (r *run) manifestURL(s *scope) string {
	old := claims.ManifestURL(s.Manifest)
	switch {
	case s.pointer != "":
		return old
	case r.URL != "":
		return r.URL
	case r.Location != "" && (old == "" || path.Dir(old) == path.Dir(r.Location)):
		return r.Location
	}
	return old
}

func wantObject(pointer string, v jsondoc.Value) error {
	if v == "" || v.IsObject() {
		return nil
	}
	return problem.BadInput.Errorf("%s: must be an object, but is %s", pointer, v.Kind()).WithHint("write it as {…}, or remove it")
}

func wantArray(pointer string, v jsondoc.Value) error {
	if v == "" || v.IsArray() {
		return nil
	}
	return problem.BadInput.Errorf("%s: must be an array, but is %s", pointer, v.Kind()).WithHint("write it as […], or remove it")
}
