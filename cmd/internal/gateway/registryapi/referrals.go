package registryapi

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// An Upstream is another registry.
type Upstream struct {
	url string
	// base is its base URL, which clients are shown. It has no query, where a key might be.
	base string
	host string
}

// ParseUpstream reads a registry's base URL, or that of its /search.
func ParseUpstream(rawURL string) (Upstream, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" {
		return Upstream{}, problem.BadInput.Errorf("an upstream registry's URL is not usable").
			WithHint("write it as https://HOST/PATH, with no user name")
	}
	path := strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/search")
	return Upstream{url: rawURL, base: origin.Of(u).String() + path, host: origin.Of(u).Host()}, nil
}

// A referral is a registry that the client may ask for itself. The gate's
// policy does not reach what it answers.
type referral struct {
	Identifier  string `json:"identifier"`
	DisplayName string `json:"displayName"`
	Type        string `json:"type"`
	URL         string `json:"url"`
}

const registryType = "application/ai-registry+json"

// referrals returns the upstream registries, and the allowed entries that are registries.
func (a *API) referrals(ctx context.Context, view View) ([]referral, error) {
	var all []referral
	if a.Federation != nil {
		for _, u := range a.Federation.Upstreams {
			all = append(all, referral{"urn:air:" + u.host + ":registry:upstream", u.host, registryType, u.base + "/search"})
		}
	}

	x, release := a.Index.Acquire()
	defer release()
	isRegistry := index.OneOf(index.Context(nil).Path("type"), []string{registryType, "application/ai-registry"})
	entries, err := x.Matching(ctx, view.Scope(), "", index.Filter{isRegistry})
	for _, e := range entries {
		// Text has only what is signed, so an unsigned url refers nowhere.
		u, unusable := ParseUpstream(e.Text("url"))
		if unusable == nil && len(all) < maxPageSize {
			all = append(all, referral{e.Identifier, cmp.Or(e.Text("displayName"), u.host), registryType, u.base + "/search"})
		}
	}
	return all, err
}
