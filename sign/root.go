package sign

import (
	"cmp"
	"path"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/tree"
)

// editShell signs the snapshot, or removes one that no longer holds. An inline
// manifest is covered by its entry's digest, so it gets a snapshot only if it had ours.
func (r *run) editShell(doc *tree.Document, shell jsondoc.Value, entries entryList) (jsondoc.Value, error) {
	isRoot := doc.Link == nil
	old := claims.Snapshot(doc.Manifest)
	wasOurs := old != nil && !r.Contributor && identity.Domain(old.Signer) == r.signer.domain

	edited := shell
	isAICatalog := r.writes(catalog.AICatalog) || r.writes(catalog.Snapshot)
	if isRoot && !r.Contributor && isAICatalog && shell.Get("specVersion") == "" {
		edited = shell.SetText("specVersion", catalog.SpecVersion)
	}

	switch {
	case r.writes(catalog.Snapshot) && (isRoot || wasOurs):
		return r.signSnapshot(doc, edited, entries)
	case wasOurs && old.Signer == r.signer.id:
		r.notef("removed %s/signature, since the snapshot format was left out", pointerOf(doc))
		return edited.Without("signature"), nil
	case edited != shell || entries.changed:
		return dropSnapshot(doc, edited, &r.notes), nil
	}
	return shell, nil
}

func (r *run) signSnapshot(doc *tree.Document, shell jsondoc.Value, entries entryList) (jsondoc.Value, error) {
	shell, err := r.describe(doc, shell)
	if err != nil {
		return "", err
	}
	signedBytes, err := snapshotPayload(entries.values)
	if err != nil {
		return "", err
	}
	after := claims.LastSigned(shell)
	shell = claims.WithRestored(shell, claims.Restored(shell))

	old := claims.Snapshot(doc.Manifest)
	if r.signer.keeps(catalog.Snapshot, old, shell, signedBytes) {
		return shell, nil
	}

	// Consumers and logs order a host's snapshots by issuedAt. So it follows the
	// one before, even within a millisecond or from a slightly faster clock.
	issued := r.signer.now.Truncate(time.Millisecond)
	if after.After(issued.Add(clockSkew / 2)) {
		r.warnf("the snapshot that this one replaces is dated %s, which is in the future, so a consumer who saw that "+
			"one will call this one rolled back; check the clock", text.Time(after))
	} else if !issued.After(after) {
		issued = after.UTC().Truncate(time.Millisecond).Add(time.Millisecond)
	}
	return r.signer.sign(catalog.Snapshot, shell, issued, signedBytes)
}

// dropSnapshot removes the signature of a manifest that has been edited.
func dropSnapshot(doc *tree.Document, shell jsondoc.Value, n *notes) jsondoc.Value {
	old := claims.Snapshot(doc.Manifest)
	if old == nil {
		return shell
	}
	n.warnf("removed the snapshot %s/signature, which no longer holds; the publisher, %s, must sign again",
		pointerOf(doc), cmp.Or(old.Signer, "its host"))
	return shell.Without("signature")
}

// describe adds what a snapshot says of itself: its host, and its URL.
func (r *run) describe(doc *tree.Document, shell jsondoc.Value) (jsondoc.Value, error) {
	pointer := pointerOf(doc)
	if err := wantObject(pointer+"/host", shell.Get("host")); err != nil {
		return "", err
	}
	extensions := shell.Get("extensions")
	if err := wantObject(pointer+"/extensions", extensions); err != nil {
		return "", err
	}

	host, err := r.claimHost(shell.Get("host"), pointer)
	if err != nil {
		return "", err
	}
	shell = shell.Set("host", host)

	url := r.manifestURL(doc)
	if url != claims.ManifestURL(doc.Manifest) {
		named := extensions.Get(claims.ManifestExtension).SetText("url", url)
		shell = shell.Set("extensions", extensions.Set(claims.ManifestExtension, named))
	}
	return shell, nil
}

func (r *run) claimHost(host jsondoc.Value, pointer string) (jsondoc.Value, error) {
	named := host.Get("identifier")
	if named != "" && identity.Domain(named.Text()) != r.signer.domain {
		return "", problem.Refused.
			Errorf("%s/host/identifier: signer %s cannot speak for the host %s", pointer, r.signer.id, named.Compact()).
			WithHint("if the manifest is yours, set it to did:web:%s; if another party serves it, "+
				"sign only your entries with %s ai-catalog,ard", r.signer.domain, option.Formats)
	}
	if host == "" {
		host = host.SetText("displayName", r.signer.domain)
	}
	switch {
	case !r.signer.profile.Certified():
		return host.SetText("identifier", r.signer.id), nil
	case named == "":
		// A host is the trust domain, and no single workload.
		return host.SetText("identifier", identity.SPIFFEPrefix+r.signer.domain), nil
	}
	return host, nil
}

// manifestURL keeps the URL that a manifest has, so that its history goes on,
// unless the file is a copy of its neighbour: ard.json to ai-catalog.json.
func (r *run) manifestURL(doc *tree.Document) string {
	old := claims.ManifestURL(doc.Manifest)
	switch {
	case doc.Link != nil:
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
	return problem.BadInput.Errorf("%s: must be an object, but is %s", pointer, v.Kind()).
		WithHint("write it as {…}, or remove it")
}

func wantArray(pointer string, v jsondoc.Value) error {
	if v == "" || v.IsArray() {
		return nil
	}
	return problem.BadInput.Errorf("%s: must be an array, but is %s", pointer, v.Kind()).
		WithHint("write it as […], or remove it")
}
