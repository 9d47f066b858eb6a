package publish

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/sign"
)

// A project of format 2 has no claims file. Its claims are in its last release, in
// the site's files, and in these copies of the edits that it has not released.
const (
	editedFolder = "edited"
	// didBasesName lists the DID documents that the edited one was made from.
	didBasesName = "did-bases.json"
	// adoptedName, among the released files, is the manifest that init found.
	adoptedName = "adopted.json"
)

// migrate gives a project of format 2 its claims.
func (w *workspace) migrate() error {
	if w.log().newest == nil && w.log().outage != nil && !w.Offline {
		return problem.Unavailable.Errorf("%s must be made from the last release, which cannot be read: %w",
			claimsfile.Name, w.log().outage).WithHint("try again, or put the newest copy of the log in %s", w.inSite(logFolder))
	}
	if err := w.migrateManifest(); err != nil {
		return err
	}
	if err := w.migrateKeys(); err != nil {
		return err
	}
	w.notef("the project's attestations, withdrawals and keys now live in %s; read and commit it", w.ClaimsPath())
	return nil
}

func (w *workspace) migrateManifest() error {
	site, err := w.readSource()
	if err != nil {
		return err
	}
	edited, err := readManifestFile(w.state(editedFolder, manifestName))
	if err != nil {
		return err
	}
	adopted, err := readManifestFile(w.state(releasedFolder, adoptedName))
	if err != nil {
		return err
	}
	last := w.history.last
	if site.manifest == nil {
		w.keepUnreleased(cmp.Or(edited.manifest, adopted.manifest))
	}

	// A copy of a release claims nothing that the last one has not decided since.
	m := last
	var undone []jsondoc.Value
	for _, newer := range []*catalog.Manifest{edited.manifest, site.manifest} {
		if newer == nil || w.history.has(newer) {
			continue
		}
		undone = append(undone, claims.Restored(jsondoc.Of(newer))...)
		m, err = w.continueFrom(m, newer, undone)
		if err != nil {
			return InFile(site.path, err)
		}
	}
	if m == nil {
		return nil
	}

	// Format 2 kept each attestation until it was removed, so none is left as the manifest's own.
	signers := w.signersOf(last, site.manifest)
	m, err = w.editEntries(m, func(_ *catalog.Entry, entry jsondoc.Value) (jsondoc.Value, error) {
		manifests := claims.Of(entry)
		for i, t := range manifests {
			if w.isOwn(t, signers) && t.Subject == "" {
				manifests[i].JSON = t.JSON.Set("subject", "{}")
			}
		}
		return withTrustManifests(entry, manifests), nil
	})
	if err != nil {
		return err
	}
	w.adopt(m, signers)
	for _, record := range undone {
		section := w.claims.Section(record.Get("identifier").Text())
		restored := claimsfile.Withdrawal{Version: record.Get("version").Text(), Time: record.Get("time").Text()}
		if !slices.Contains(section.Restored, restored) {
			section.Restored = append(section.Restored, restored)
		}
	}
	// An unreleased edit may have taken a claim back.
	if edited.manifest != nil || editName(site.manifest) != "" {
		w.claims.All.Edited = editTime()
	}
	return nil
}

// editName returns the name that format 2 gave the last edit of m, which may be nil.
func editName(m *catalog.Manifest) string {
	if m == nil {
		return ""
	}
	return claims.RootExtension(m, "io.github.ardsign.pending").Get("edit").Text()
}

// continueFrom returns newer with what it lacks of earlier, which may be nil.
func (w *workspace) continueFrom(earlier, newer *catalog.Manifest, undone []jsondoc.Value) (*catalog.Manifest, error) {
	newer, err := withRoot(newer, claims.WithRestored(jsondoc.Of(newer), undone))
	if err != nil || earlier == nil {
		return newer, err
	}
	result, err := sign.CarryOver(newer, earlier, w.Domain)
	if err != nil {
		return nil, err
	}
	return catalog.Parse(result.Text)
}

// keepUnreleased keeps the entries that were added before a build deleted the site. m may be nil.
func (w *workspace) keepUnreleased(m *catalog.Manifest) {
	switch {
	case m == nil:
		return
	case w.history.last == nil:
		w.unreleased.put(wellKnown+"/"+manifestName, []byte(m.Text()))
	default:
		for _, e := range m.Entries() {
			isReleased := func(old *catalog.Entry) bool { return jsondoc.Equal(described(old), described(e)) }
			if !slices.ContainsFunc(w.history.last.Entries(), isReleased) {
				w.unreleased.putEntry(e)
			}
		}
	}
	for address, digest := range pinnedURLs(m) {
		name, isOwn := w.pathOf(address)
		data, err := limit.Artifact.ReadFile(w.keptFile(digest))
		if isOwn && err == nil && strings.HasPrefix(name, addedFolder+"/") {
			w.unreleased.put(name, data)
		}
	}
}

// migrateKeys takes the keys of the site's DID document, or else of an edit of the last release's.
func (w *workspace) migrateKeys() error {
	document, err := w.readDID(w.wellKnown(didName))
	if err != nil {
		return err
	}
	edited, err := w.readDID(w.state(editedFolder, didName))
	if err != nil {
		return err
	}
	if document == nil && edited != nil && w.isEditOfLastDID() {
		document = edited
		w.unreleased.put(wellKnown+"/"+didName, edited)
	}
	if edited != nil {
		w.claims.KeysEdited = editTime()
	}
	if document == nil {
		document = w.history.did
	}
	if document == nil {
		return nil
	}
	doc, err := didweb.ParseDocument(document)
	if err != nil {
		return err
	}
	w.claims.AddKeys(doc.Keys()...)
	return nil
}

// isEditOfLastDID is false for an edit that would undo another machine's change of keys.
func (w *workspace) isEditOfLastDID() bool {
	if w.history.did == nil || w.log().newest == w.log().cache {
		return true
	}
	data, _ := readIfPresent(w.state(editedFolder, didBasesName), limit.Manifest)
	doc, _ := jsondoc.Parse(data) // a list that cannot be read holds no document
	for base := range doc.Root.Get("documents").Elements() {
		if isSameJSON([]byte(base), w.history.did) {
			return true
		}
	}
	w.warnf("a change of keys that was made here is left out, since another machine has released other keys")
	return false
}

// dropFormat2 removes the copies that the claims file has replaced.
func (p *Project) dropFormat2() error {
	return errors.Join(os.RemoveAll(p.state(editedFolder)), os.RemoveAll(p.state(releasedFolder, adoptedName)))
}
