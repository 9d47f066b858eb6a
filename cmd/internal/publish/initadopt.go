package publish

import (
	"bytes"
	"crypto"
	"path/filepath"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// publishKey adds a key, which may be nil, to the DID document of the site's folder or else of the live site.
func (r *initializer) publishKey(public crypto.PublicKey) error {
	path := r.wellKnown(didName)
	old, err := r.readDID(path)
	if err != nil {
		return err
	}
	adopted := old
	if live, err := didweb.ParseDocument(r.deployed[didName]); old == nil && err == nil && live.ID() == r.DID() {
		adopted = r.deployed[didName]
		for _, key := range live.Keys() {
			r.did(path, "adopted the key "+key.ID+" from "+r.wellKnownURL(didName))
		}
	}
	document := adopted
	if public != nil {
		document, err = withKey(adopted, r.DID(), public)
	}
	if err != nil || document == nil {
		return InFile(path, err)
	}

	r.claims.AddKeys(keysIn(document)...)
	r.unreleased.put(firstDID, document)
	if bytes.Equal(document, old) {
		return nil
	}
	if public != nil {
		r.did(path, "published the key "+r.claims.Key(public).ID)
	}
	return r.scratch().ReplaceAll(r.wellKnown(""), []atomicfile.File{{Name: didName, Old: old, Data: document}})
}

// adoptManifest starts from the site's manifest, and adds the live entries that it lacks.
func (r *initializer) adoptManifest() error {
	file, err := r.readSource()
	if err != nil {
		return err
	}
	m := file.manifest
	if m != nil {
		r.adopt(m, r.signersOf(m))
		r.did(file.path, "adopted, with "+text.Count(len(m.Entries()), "entry", "entries"))
	}
	manifests := r.deployed.manifests()
	if r.unreadManifest != nil && len(manifests) == 0 {
		r.warnf("no deployed entry is adopted, since the live manifest cannot be read: %v", r.unreadManifest)
	}
	for _, name := range []string{manifestName, catalogName} {
		if live := manifests[name]; live != nil {
			m, err = r.adoptLive(m, live, r.wellKnownURL(name), file.path)
			if err != nil {
				return err
			}
		}
	}
	if m == nil {
		r.did(file.path, "started an empty manifest")
		m = emptyManifest()
	}

	r.unreleased.put(firstManifest, []byte(m.Text()))
	if m == file.manifest {
		return nil
	}
	written := atomicfile.File{Name: filepath.Base(file.path), Old: file.data, Data: []byte(m.Text())}
	return r.scratch().ReplaceAll(r.wellKnown(""), []atomicfile.File{written})
}

func emptyManifest() *catalog.Manifest {
	root := jsondoc.Absent.SetText("specVersion", catalog.SpecVersion).Set("entries", "[]")
	m, _ := catalog.Parse(root.Indent()) // it is a manifest
	return m
}

// adoptLive returns m, which may be nil, with the entries that only the live manifest at address has.
func (r *initializer) adoptLive(m, live *catalog.Manifest, address, path string) (*catalog.Manifest, error) {
	if host := identity.Domain(live.Host()); m == nil && (host == "" || host == r.Domain) {
		m, _ = withRoot(live, jsondoc.Of(live).Without("signature").Set("entries", "[]"))
	} else if m == nil {
		m = emptyManifest()
	}
	isKnown := identifiersIn(m)
	listed := r.ownEntries(m)
	signers := r.signersOf(m, live)
	isSignedHere := func(own *catalog.Entry) bool { return r.wasSigned(own, signers) }
	var added, claimed []jsondoc.Value
	for _, e := range live.Entries() {
		// An entry that a build has written afresh says nothing of the live one's claims.
		if !slices.ContainsFunc(listed[e.Identifier()], isSignedHere) {
			claimed = append(claimed, jsondoc.Of(e))
		}
		if !isKnown[e.Identifier()] {
			added = append(added, jsondoc.Of(e))
			r.did(path, "adopted "+e.Identifier()+" from "+address)
			if name, isOwn := r.pathOf(e.URL()); isOwn && !exists(r.inSite(name)) {
				r.warnf("%s is not in %s; copy it there, unless something else goes on serving it", e.URL(), r.Site)
			}
		}
	}
	adopted, err := withRoot(live, jsondoc.Of(live).Set("entries", jsondoc.Array(claimed...)))
	if err != nil {
		return nil, err
	}
	r.adopt(adopted, r.signersOf(live))
	if len(added) == 0 {
		return m, nil
	}
	entries := append(slices.Collect(jsondoc.Of(m).Get("entries").Elements()), added...)
	return withRoot(m, jsondoc.Of(m).Set("entries", jsondoc.Array(entries...)).Without("signature"))
}
