package main

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/net/fetch"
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
	name := filepath.Join(filepath.Dir(manifest), "did.json")
	data, err := limit.DIDDocument.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return site{}, err
	}
	doc, err := didweb.ParseDocument(data)
	if err != nil {
		return site{}, fmt.Errorf("%s: %w", name, err)
	}
	s.did = doc.ID()
	return s, nil
}

// maps reads a domain from the site's folder, for a.net.Open. What the folder
// lacks, such as a live endpoint, is left to the network.
func (s site) maps(domain string) ([]fetch.Map, error) {
	if s.root == "" || domain == "" {
		return nil, nil
	}
	m, err := fetch.NewMap("https://"+domain+"/", s.root)
	m.Partial = true
	return []fetch.Map{m}, err
}

// readManifest reads a manifest from a file. Its errors name the file.
func readManifest(path string) (*catalog.Manifest, error) {
	data, err := limit.Manifest.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseManifest(path, data)
}

func parseManifest(name string, data []byte) (*catalog.Manifest, error) {
	m, err := catalog.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}
