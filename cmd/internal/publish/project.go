// Package publish takes a site from a folder of files to a signed and logged
// release, with no server. It is what init, add, attest, withdraw, rotate and release do.
//
// A project has three places:
//
//	its own folder   settings, claims and the log's public key, which are committed
//	the site         all that is deployed, which a build may delete at any time
//	.ardsign/        private keys and a cache, which a fresh checkout lacks
//
// A release is made of the source, the artifacts' bytes and the last release. The
// source is the site's manifest and the claims file, and says all that is claimed.
// The last release, which the log holds, gives only what must not be forgotten:
// withdrawals, the digests of remote bytes, and the signatures that still hold.
package publish

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/paths"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// The files that a project commits.
const (
	ConfigFile = "ardsign.yaml"
	VKeyFile   = "log.vkey"
)

// The names in a site.
const (
	wellKnown    = ".well-known"
	manifestName = "ard.json"
	// catalogName is where AI Catalog's clients look for the same manifest.
	catalogName = "ai-catalog.json"
	didName     = "did.json"
	logFolder   = "ard-log"
	// addedFolder holds the files that add writes, and release puts back.
	addedFolder = "ard"
)

// A Project is one domain's site.
type Project struct {
	Domain string
	// Dir holds the configuration, Site is what is deployed, and State is private.
	Dir, Site, State string

	// key is the signing key that the configuration names, if [OpenIn] read it.
	key string
}

// Open returns the project whose configuration is in dir. It changes nothing.
func Open(dir, domain, site string) (*Project, error) {
	if domain == "" || site == "" {
		return nil, errNoProject
	}
	if !identity.IsDomain(domain) || !strings.Contains(domain, ".") {
		return nil, problem.BadInput.Errorf("%q is not a domain", domain).
			WithHint("write it in lower-case ASCII with no scheme, port or path, such as acme.example")
	}
	p := &Project{Domain: domain, Dir: dir, Site: filepath.Clean(site), State: filepath.Join(dir, stateFolder)}
	if !paths.Within(p.State, p.Site) {
		return p, nil
	}

	// The project is its own site, and all that is in it may be served.
	home, err := os.UserConfigDir()
	p.State = filepath.Join(home, "ardsign", domain)
	if err != nil || paths.Within(p.State, p.Site) {
		return nil, problem.BadInput.Errorf("the site %s holds this folder, so private keys here would be deployed", site).
			WithHint("keep the site in a subfolder, or set HOME to a folder outside it")
	}
	return p, nil
}

// Owning returns the project in dir if the file at path is
// its manifest or its DID document, and else nil.
func Owning(dir, path string) *Project {
	p, err := OpenIn(dir)
	if err != nil || !p.owns(path) {
		return nil
	}
	return p
}

// Bypassed returns the configuration, in a folder above the file at path, of a
// project that [Owning] did not find: one elsewhere than in the working
// directory, or one that cannot be read. It is "" if there is none. Such a
// project is never used unasked, since anyone may have put it in a shared folder.
func Bypassed(path string) string {
	for dir := range paths.Above(path) {
		p, err := OpenIn(dir)
		if errors.Is(err, errNoProject) {
			continue // a consumer's settings may have the same name
		}
		if err != nil || p.owns(path) {
			return filepath.Join(dir, ConfigFile)
		}
	}
	return ""
}

var errNoProject = problem.BadInput.Errorf("there is no %s here that names a domain and a site", ConfigFile).
	WithHint("run this where that file is, or make it with ardsign init")

// OpenIn returns the project that the configuration in dir names.
func OpenIn(dir string) (*Project, error) {
	data, err := limit.Config.ReadFile(filepath.Join(dir, ConfigFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoProject
	}
	if err == nil {
		data, err = text.Decode(data)
	}
	if err != nil {
		return nil, err
	}
	// The other keys are not for the commands that edit one file.
	var settings struct{ Domain, Site, Key string }
	if err := yaml.Unmarshal(data, &settings); err != nil {
		return nil, fmt.Errorf("%s: %w", ConfigFile, err)
	}
	if settings.Domain == "" && settings.Site == "" {
		return nil, errNoProject
	}
	if settings.Site != "" && !filepath.IsAbs(settings.Site) {
		settings.Site = filepath.Join(dir, settings.Site)
	}
	p, err := Open(dir, settings.Domain, settings.Site)
	if err != nil {
		return nil, err
	}
	p.key = settings.Key
	return p, nil
}

func (p *Project) owns(path string) bool {
	for _, name := range []string{manifestName, catalogName, didName} {
		if paths.Real(path) == paths.Real(p.wellKnown(name)) {
			return true
		}
	}
	return false
}

// DID returns the identity that a key signs for, unless it has an SVID.
func (p *Project) DID() string { return identity.DIDPrefix + p.Domain }

// URL returns the address of a slash-separated path in the site.
func (p *Project) URL(path string) string { return "https://" + p.Domain + "/" + path }

// ManifestPath returns the manifest's file.
func (p *Project) ManifestPath() string { return p.wellKnown(manifestName) }

func (p *Project) wellKnownURL(name string) string { return p.URL(wellKnown + "/" + name) }
func (p *Project) wellKnown(name string) string    { return filepath.Join(p.Site, wellKnown, name) }
func (p *Project) inSite(path string) string       { return filepath.Join(p.Site, filepath.FromSlash(path)) }

// readIfPresent returns nil for a file that does not exist.
func readIfPresent(path string, bound limit.Size) ([]byte, error) {
	data, err := bound.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// pathOf returns the path in the site that an address is served from, with or without "www.".
func (p *Project) pathOf(address string) (name string, isOwn bool) {
	u, err := url.Parse(address)
	if err != nil || u.RawQuery != "" || !origin.Among(address, p.origins()) {
		return "", false
	}
	name = path.Clean(strings.TrimPrefix(u.Path, "/"))
	return name, filepath.IsLocal(filepath.FromSlash(name))
}

func (p *Project) origins() []string { return Origins(p.Domain) }

// Origins returns the URLs of a domain and its www twin, which one folder serves.
func Origins(domain string) []string {
	var urls []string
	for _, host := range origin.SiteNames(domain) {
		urls = append(urls, "https://"+host+"/")
	}
	return urls
}

func escapePath(name string) string { return (&url.URL{Path: name}).EscapedPath() }
