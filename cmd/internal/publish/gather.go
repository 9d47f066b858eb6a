package publish

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/tree"
)

// wellKnownFiles are those that a release writes. Where they cannot change
// together, this order has a key published before it signs.
var wellKnownFiles = []string{
	didName, catalogName + claims.ProofSuffix, catalogName, manifestName + claims.ProofSuffix, manifestName,
}

// gather returns the manifest to sign, and finds what a build has deleted from the site.
func (r *releaser) gather(ctx context.Context) (*catalog.Manifest, error) {
	r.before = map[string][]byte{}
	for _, name := range wellKnownFiles {
		data, err := readIfPresent(r.wellKnown(name), limit.Manifest)
		if err != nil {
			return nil, err
		}
		r.before[name] = data
	}
	if err := r.gatherDID(ctx); err != nil {
		return nil, err
	}
	m, err := r.gatherManifest(ctx)
	if err != nil {
		return nil, err
	}
	r.gatherFiles(ctx, m)
	return m, nil
}

func (r *releaser) gatherManifest(ctx context.Context) (*catalog.Manifest, error) {
	source, err := r.chooseSource()
	if err != nil {
		return nil, err
	}
	source, err = r.withNewestClaims(source)
	if err != nil {
		return nil, err
	}
	m, notes, err := r.withEdits(source)
	if err != nil {
		return nil, InFile(r.ManifestPath(), err)
	}
	r.report.Notes = append(r.report.Notes, notes...)

	last := r.history.last
	switch {
	case m == nil && last == nil:
		m, _, err = r.current(nil)
		if err == nil && (m == nil || len(m.Entries()) == 0) {
			err = r.noManifest()
		}
		return m, err
	case m == nil:
		return catalog.Parse(r.inLayout(ctx, manifestName, []byte(last.Text())))
	case last == nil:
		return m, nil
	}
	r.warnOfLostEntries(m)
	m, notes, err = r.carryOver(m, last)
	r.report.Notes = append(r.report.Notes, notes...)
	return m, InFile(r.ManifestPath(), err)
}

func (p *Project) noManifest() error {
	return problem.BadInput.Errorf("there is no manifest at %s", p.ManifestPath()).
		WithHint("build the site first, or list something with ardsign add; " +
			"in a fresh checkout, ardsign release puts the last release back")
}

// chooseSource returns the one of the two well-known names that the publisher
// or its build writes, or nil if the site has neither. The other becomes its copy.
func (r *releaser) chooseSource() (*catalog.Manifest, error) {
	var manifests [2]*catalog.Manifest
	for i, name := range []string{manifestName, catalogName} {
		if r.before[name] == nil {
			continue
		}
		m, err := catalog.Parse(r.before[name])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.wellKnown(name), err)
		}
		manifests[i] = m
	}
	ard, other := manifests[0], manifests[1]
	switch {
	case other == nil:
		return ard, nil
	case ard == nil:
		return other, nil
	case r.history.has(other):
		return ard, nil
	case r.history.has(ard):
		r.notef("read %s, since %s is as it was released", r.wellKnown(catalogName), manifestName)
		return other, nil
	}

	// Neither is a release, so to write over the second must lose no entry.
	isKnown := identifiersIn(ard)
	for _, e := range other.Entries() {
		if !isKnown[e.Identifier()] {
			return nil, problem.BadInput.Errorf("%s lists %s, which %s does not, and both are to be one release",
				r.wellKnown(catalogName), e.Identifier(), manifestName).
				WithHint("move the entry into %s, or delete %s", manifestName, catalogName)
		}
	}
	return ard, nil
}

// inLayout returns a well-known file as it was written, if a copy is to be had.
// The log has only its canonical form.
func (r *releaser) inLayout(ctx context.Context, name string, canonical []byte) []byte {
	readers := []readFunc{readFolder(r.state(releasedFolder))}
	if r.logs.live != nil {
		readers = append(readers, readURL(r.Live, r.URL(wellKnown)))
	}
	for _, read := range readers {
		if data, err := read(ctx, name); err == nil && isSameJSON(data, canonical) {
			return data
		}
	}
	return canonical
}

// asReleased returns an unchanged release with the bytes that it had, where a
// build has written the manifest afresh.
func (r *releaser) asReleased(m *catalog.Manifest) *catalog.Manifest {
	if isSameJSON(r.before[manifestName], []byte(m.Text())) {
		return m
	}
	released, err := readManifestFile(r.state(releasedFolder, manifestName))
	if err != nil || !isSameJSON(released.data, []byte(m.Text())) {
		return m
	}
	return released.manifest
}

func isSameJSON(a, b []byte) bool {
	x, errA := jsondoc.Parse(a)
	y, errB := jsondoc.Parse(b)
	return errA == nil && errB == nil && jsondoc.Equal(x.Root, y.Root)
}

// gatherFiles finds the files that add wrote and a build has deleted. Any other
// file is the build's to write.
func (r *releaser) gatherFiles(ctx context.Context, m *catalog.Manifest) {
	r.missing = map[string][]byte{}
	for address, digest := range pinnedURLs(m) {
		name, isOwn := r.pathOf(address)
		if !isOwn || exists(r.inSite(name)) {
			continue
		}
		if strings.HasPrefix(name, addedFolder+"/") {
			if data := r.recoverFile(ctx, address, digest); data != nil {
				r.missing[name] = data
			}
		} else if _, err := r.blob(ctx, digest); err == nil {
			r.warnf("%s was in the site at an earlier release and is not now, so deploying may remove it", name)
		}
	}
}

// pinnedURLs returns the digest of each artifact and attestation that has one, by URL.
func pinnedURLs(m *catalog.Manifest) map[string]catalog.Digest {
	pinned := map[string]catalog.Digest{}
	for e := range tree.Inline(m).All() {
		if e.URL() != "" && e.Digest() != "" {
			pinned[e.URL()] = e.Digest()
		}
		for _, t := range claims.OfEntry(e.Entry) {
			for a := range t.Attestations.Elements() {
				if digest, err := catalog.ParseDigest(a.Get("digest").Text()); err == nil {
					pinned[a.Get("uri").Text()] = digest
				}
			}
		}
	}
	return pinned
}

// pathOf returns the path in the site that an address is served from.
func (p *Project) pathOf(address string) (name string, isOwn bool) {
	u, err := url.Parse(address)
	if err != nil || origin.Of(u).String() != "https://"+p.Domain || u.RawQuery != "" {
		return "", false
	}
	name = path.Clean(strings.TrimPrefix(u.Path, "/"))
	return name, filepath.IsLocal(filepath.FromSlash(name))
}

// recoverFile returns the bytes that have a digest from the state, the log or the live site, or nil.
func (r *releaser) recoverFile(ctx context.Context, address string, digest catalog.Digest) []byte {
	data, err := limit.Artifact.ReadFile(r.keptFile(digest))
	if err == nil && digest.Matches(data) {
		return data
	}
	data, err = r.blob(ctx, digest)
	if err == nil {
		return data
	}
	data, _, err = fetch.Get(ctx, r.Live, fetch.Request{URL: address, Limit: limit.Artifact, Retry: true})
	if err == nil && digest.Matches(data) {
		return data
	}
	return nil
}

func (p *Project) keptFile(digest catalog.Digest) string {
	return p.state(filesFolder, strings.ReplaceAll(string(digest), ":", "-"))
}

// stage makes a view of the site as it is about to be, without touching it.
func (r *releaser) stage(temp string) error {
	overlay := maps.Clone(r.missing)
	if r.did != nil {
		overlay[wellKnown+"/"+didName] = r.did
	}

	var mapped []fetch.Map
	for name, data := range overlay {
		file := filepath.Join(temp, strconv.Itoa(len(mapped))+path.Ext(name))
		if err := os.WriteFile(file, data, 0o600); err != nil {
			return err
		}
		m, err := fetch.NewMap(r.URL(escapePath(name)), file)
		if err != nil {
			return err
		}
		mapped = append(mapped, m)
	}

	// What the folder lacks, such as a live endpoint, is left to the network.
	if site, err := fetch.NewMap(r.URL(""), r.Site); err == nil {
		site.Partial = true
		mapped = append(mapped, site)
	}
	var err error
	r.staged, err = r.Network(slices.Clip(mapped)...)
	return err
}

func escapePath(name string) string { return (&url.URL{Path: name}).EscapedPath() }
