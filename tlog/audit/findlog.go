package audit

import (
	"context"
	"net/http"
	"strings"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
)

// A namedLog is the log that a site names in its manifest.
type namedLog struct {
	URL  string `json:"url"`
	VKey string `json:"vkey"`
}

// FindLog sets Log to the log that a domain's manifest names, and returns its URL.
//
// If Policy is nil it also takes the log's key from there. Such a key proves
// only that the log agrees with itself: whoever controls the site can replace
// both. So the State remembers it, and from then on another key is refused.
// Never let that Policy decide whether a release counts as logged.
func (a *Auditor) FindLog(ctx context.Context, client *http.Client, domain string) (string, error) {
	if err := checkDomains(domain); err != nil {
		return "", err
	}
	remembered := a.State.copy().Log
	named, err := logNamedBy(ctx, client, domain)
	if err != nil && remembered != nil {
		// Or taking the manifest down, or the name out of it, would hide the history.
		named, err = *remembered, nil
	}
	if err != nil {
		return "", err
	}
	if err := checkLogURL(client, named.URL); err != nil {
		return "", problem.Refused.Errorf("%s names a log at %q: %w", domain, text.Shorten(named.URL, 300), err)
	}
	if a.Policy == nil {
		if err := a.takeKey(domain, named, remembered); err != nil {
			return "", err
		}
	}
	a.Log = tlog.Open(named.URL, client)
	return named.URL, nil
}

func logNamedBy(ctx context.Context, client *http.Client, domain string) (namedLog, error) {
	found, err := discover.Domain(fetch.Retrying(ctx), client, domain, discover.Options{})
	if err != nil {
		return namedLog{}, err
	}
	defer found.Release()
	url, vkey := claims.Log(found.Manifest)
	if url == "" {
		return namedLog{}, problem.BadInput.Errorf("the manifest of %s names no log", domain).
			WithHint("name one with %s, and its key with %s", option.LogLocation, option.Log)
	}
	return namedLog{url, strings.TrimSpace(vkey)}, nil
}

// checkLogURL is needed because [tlog.Open] takes a location for the user's own
// choice, and so would read a local folder or a server on loopback.
func checkLogURL(client *http.Client, url string) error {
	if !strings.HasPrefix(url, "https://") {
		return problem.Refused.Errorf("that is no https URL")
	}
	return fetch.CheckEndpoint(client, url)
}

func (a *Auditor) takeKey(domain string, named namedLog, remembered *namedLog) error {
	if remembered != nil && remembered.VKey != named.VKey {
		return problem.Refused.Errorf("%s names the log key %s, and before it was %s",
			domain, text.Shorten(named.VKey, 400), remembered.VKey).
			WithHint("a new log has none of the old history; ask the publisher, and only then start a new state file")
	}
	policy, err := tlog.NewPolicy(named.VKey)
	if err != nil {
		return problem.BadInput.Errorf("the log key that %s names: %w", domain, err).
			WithHint("name the key with %s", option.Log)
	}
	a.Policy = policy
	a.named = &named
	return nil
}
