package main

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/publish"
	"github.com/ardsign/ardsign/internal/base/limit"
)

// A site is a folder that is about to be deployed. The commands that publish
// read their own domain from it. Those that verify never do: a file beside a
// manifest is no evidence.
type site struct {
	// root is the parent of the manifest's .well-known folder, or "" if it lies in none.
	root string
	// did is the id in .well-known/did.json, or "" if there is no such file.
	did string
}

func findSite(manifest string) (site, error) {
	path, err := filepath.Abs(manifest)
	if err != nil || filepath.Base(filepath.Dir(path)) != ".well-known" {
		return site{}, err
	}
	s := site{root: filepath.Dir(filepath.Dir(path))}
	_, doc, err := readDIDDocument(filepath.Join(filepath.Dir(manifest), "did.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	if err != nil {
		return site{}, err
	}
	s.did = doc.ID()
	return s, nil
}

// openSite is a.net.Open with domain read from the site's folder. What the
// folder lacks, such as a live endpoint, is left to the network.
func (a *app) openSite(s site, domain string) (*netflags.Env, error) {
	if s.root == "" || domain == "" {
		return a.net.Open()
	}
	return a.net.Open(publish.SiteMaps(domain, s.root)...)
}

// readManifest reads a manifest from a file. Its errors name the file.
func readManifest(path string) (*catalog.Manifest, error) {
	return limit.ParseFile(limit.Manifest, path, catalog.Parse)
}
