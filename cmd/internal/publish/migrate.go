package publish

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/tree"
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
func (w *workspace) migrate(ctx context.Context) error {
	switch log := w.log(); {
	case log.newest != nil, log.policy == nil, log.answer == notFound, fetch.IsNoSuchHost(log.outage):
	case w.Offline:
		w.warnf("no release is at hand, so %s has only what the site's folder claims", claimsfile.Name)
	default:
		return problem.Unavailable.
			Errorf("%s must be made from the last release, which cannot be read: %w", claimsfile.Name, log.absence()).
			WithHint("try again, or put the newest copy of the log in %s", w.inSite(logFolder))
	}
	if err := w.migrateManifest(ctx); err != nil {
		return err
	}
	if err := w.migrateKeys(); err != nil {
		return err
	}
	// Format 2 took its working log's word while the site had none.
	w.wasUndeployed = w.log().cache != nil && w.log().live == nil
	w.notef("the project's attestations, withdrawals and keys now live in %s; read and commit it", w.ClaimsPath())
	return nil
}

func (w *workspace) migrateManifest(ctx context.Context) error {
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
	if last := w.history.last; last != nil {
		w.adopt(last, w.signersOf(last))
	}
	for _, m := range []*catalog.Manifest{cmp.Or(edited.manifest, adopted.manifest), site.manifest} {
		if m == nil || w.history.has(m) {
			continue
		}
		e, err := w.readOldEdit(ctx, m)
		if err != nil {
			return err
		}
		w.applyOldEdit(e)
		if site.manifest == nil {
			return w.keepEntries(e)
		}
	}
	return nil
}

// An oldEdit is a manifest of format 2 that is no release.
type oldEdit struct {
	*catalog.Manifest
	// base is the release that it was made from, or nil.
	base *catalog.Manifest
	// since holds base and the releases after it. What they have is no news.
	since []*catalog.Manifest
}

func (w *workspace) readOldEdit(ctx context.Context, m *catalog.Manifest) (oldEdit, error) {
	signed, _ := claims.ParseTime(claims.RootExtension(m, claims.PendingExtension).Get("after").Text())
	if lastSigned(m).After(signed) {
		signed = lastSigned(m)
	}
	e := oldEdit{Manifest: m}
	found, err := w.history.find(ctx, func(released *catalog.Manifest) bool {
		e.since = append(e.since, released)
		return !lastSigned(released).After(signed)
	})
	if found >= 0 {
		e.base = e.since[len(e.since)-1]
	}
	return e, err
}

// attestationsOf returns the publisher's attestations in manifests, which may be nil, by identifier.
func (w *workspace) attestationsOf(manifests ...*catalog.Manifest) map[string][]claimsfile.Attestation {
	all := map[string][]claimsfile.Attestation{}
	for _, m := range manifests {
		if m == nil {
			continue
		}
		signers := w.signersOf(m, w.history.last)
		for _, e := range tree.Inline(m).AllEntries() {
			for _, t := range w.ownOf(e, signers) {
				all[e.Identifier()] = append(all[e.Identifier()], attestationsIn(t)...)
			}
		}
	}
	return all
}

// applyOldEdit makes the changes to the claims that an edit made, and no release has had yet.
func (w *workspace) applyOldEdit(edit oldEdit) {
	signers := w.signersOf(edit.Manifest, w.history.last)
	before, after, since := w.attestationsOf(edit.base), w.attestationsOf(edit.Manifest), w.attestationsOf(edit.since...)
	for identifier, namesakes := range w.ownEntries(edit.Manifest) {
		section := w.claims.Section(identifier)
		for _, a := range before[identifier] {
			// An entry that a build has written afresh lacks attestations that nobody removed.
			if indexOf(after[identifier], a) < 0 && w.wasSigned(namesakes[0], signers) {
				removeClaim(section, a)
			}
		}
		w.claimUnreleased(section, namesakes, since[identifier], signers)
	}
	if len(edit.since) <= 1 {
		w.recordContributions(edit.Manifest, signers)
	}

	var released []claims.Withdrawal
	for _, m := range edit.since {
		released = append(released, claims.Withdrawals(m)...)
	}
	for _, record := range claims.Withdrawals(edit.Manifest) {
		if !slices.Contains(released, record) {
			w.adoptWithdrawal(record, true)
		}
	}
	for _, record := range claims.Restored(jsondoc.Of(edit)) {
		section := w.claims.Section(record.Get("identifier").Text())
		restored := claimsfile.Withdrawal{Version: record.Get("version").Text(), Time: record.Get("time").Text()}
		section.Withdrawn = slices.DeleteFunc(section.Withdrawn, func(old claimsfile.Withdrawal) bool {
			return old.Version == restored.Version && old.Time == restored.Time
		})
		if !slices.Contains(section.Restored, restored) {
			section.Restored = append(section.Restored, restored)
		}
	}
}

func removeClaim(section *claimsfile.Section, a claimsfile.Attestation) {
	section.Attestations = slices.DeleteFunc(section.Attestations, func(old claimsfile.Attestation) bool {
		return old.Name() == a.Name()
	})
	section.Touch(a.Type)
}

// claimUnreleased adds to a section each attestation of its entries that is not among those released.
func (w *workspace) claimUnreleased(
	section *claimsfile.Section, namesakes []*catalog.Entry, released []claimsfile.Attestation, signers []string,
) {
	for _, e := range namesakes {
		for _, t := range w.ownOf(e, signers) {
			for _, a := range attestationsIn(t) {
				isReleased := slices.ContainsFunc(released, func(old claimsfile.Attestation) bool {
					return old.Name() == a.Name() && (a.Digest == "" || old.Digest == a.Digest && old.ValidUntil == a.ValidUntil)
				})
				if !isReleased {
					removeClaim(section, a)
					section.Attestations = append(section.Attestations, claimOf(a, t, claimsfile.SelectorOf(e, namesakes)))
				}
			}
		}
	}
}

// keepEntries keeps those that were added before a build deleted the site.
func (w *workspace) keepEntries(edit oldEdit) error {
	if w.history.last == nil {
		w.unreleased.put(firstManifest, []byte(edit.Text()))
	}
	isReleased := map[string]bool{}
	for _, m := range edit.since {
		for _, e := range m.Entries() {
			isReleased[described(e)] = true
		}
	}
	for _, e := range edit.Entries() {
		if isReleased[described(e)] {
			continue
		}
		files := map[string][]byte{}
		name, isOwn := w.pathOf(e.URL())
		if data, err := limit.Artifact.ReadFile(w.keptFile(e.Digest())); isOwn && err == nil {
			files[name] = data
		}
		if err := w.unreleased.putEntry(e, files); err != nil {
			return err
		}
	}
	return nil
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
	isEdited := edited != nil && w.isEditOfLastDID()
	if document == nil && isEdited {
		document = edited
		w.unreleased.put(firstDID, edited)
	} else if document == nil && edited != nil && !isSameJSON(edited, w.history.did) {
		w.warnf("a change of keys that was made here is left out, since another machine has released other keys")
	}
	if isEdited {
		w.claims.KeysEdited = claimsfile.Now()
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
	return false
}

// finishMigration removes the copies that the claims file has replaced.
func (w *workspace) finishMigration() error {
	if w.wasUndeployed {
		if err := w.scratch().Write(w.state(undeployedFile), nil); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(w.state(editedFolder)), os.RemoveAll(w.state(releasedFolder, adoptedName)))
}
