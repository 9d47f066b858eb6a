// Package judge takes a consumer's path from start to end: it finds a
// manifest, checks its proof, gives each entry a verdict, lets a policy decide,
// fetches what the policy asks for, and follows nested manifests. The commands
// and package gate are both thin layers over it.
package judge

import (
	"context"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// Config says what to trust and what to do.
type Config struct {
	Verify   verify.Options
	Discover discover.Options
	// Log, if set, demands a proof for each manifest.
	Log *tlog.Policy
	// Policy decides on each entry. Without one, every check is made and nothing is allowed.
	Policy *policy.Policy
	Lock   *policy.Lock
	// Pin picks the entries that are about to be approved. Without a Policy,
	// only they are completed, and their artifacts are read even if unsigned.
	Pin func(*catalog.Entry) bool
	// Keep picks the entries whose artifact is wanted if they are allowed.
	Keep func(*catalog.Entry) bool
	// Progress counts entries, or a search's publishers. Several goroutines call it.
	Progress func(done, total int)
}

// A Judge is safe for concurrent use.
type Judge struct {
	Config
	verifier *verify.Verifier
}

// New returns a Judge.
func New(c Config) (*Judge, error) {
	if c.Verify.Now == nil {
		c.Verify.Now = time.Now
	}
	verifier, err := verify.New(c.Verify)
	return &Judge{c, verifier}, err
}

// A Source is a manifest, and what is known of where it came from.
type Source struct {
	Name     string
	Manifest *catalog.Manifest
	// Domain and Route are set if it was found by resolving a domain.
	Domain string
	Route  discover.Route
	// Proof reads its log proof. An error that wraps fs.ErrNotExist says that
	// there is none, and so does a nil Proof.
	Proof func(context.Context) ([]byte, error)
}

// FindDomain discovers the manifest of a domain.
func (j *Judge) FindDomain(ctx context.Context, domain string) (Source, error) {
	found, err := discover.Domain(ctx, j.Verify.HTTPClient, domain, j.Discover)
	if err != nil {
		return Source{}, err
	}
	src := j.served(found.Manifest, found.URL, found.FinalURL)
	src.Domain, src.Route = strings.ToLower(domain), found.Route
	return src, nil
}

// FindURL fetches the manifest at a URL.
func (j *Judge) FindURL(ctx context.Context, url string) (Source, error) {
	found, err := discover.URL(ctx, j.Verify.HTTPClient, url)
	if err != nil {
		return Source{}, err
	}
	return j.served(found.Manifest, found.URL, found.FinalURL), nil
}

// Manifest judges a manifest and those nested in it.
func (j *Judge) Manifest(ctx context.Context, src Source) *Report {
	r := &Report{}
	root := &Document{src: src}
	(&walk{Judge: j}).run(ctx, root)
	r.add(root, func(*Entry) bool { return true })
	return r
}
