package audit

import (
	"context"
	"net/http"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
)

// FindLog sets Log to the log that a domain's manifest names, and returns its URL.
// [Auditor.History] and [Auditor.Find] then read the domain's former logs too.
//
// If Policy is nil it also takes the log's key from there. Such a key proves
// only that the log agrees with itself: whoever controls the site can replace
// both. So the State remembers it, and from then on takes another log only on
// the word of the key that signed the remembered log's last release.
// Never let that Policy decide whether a release counts as logged.
func (a *Auditor) FindLog(ctx context.Context, client *http.Client, domain string) (string, error) {
	if err := checkDomains(domain); err != nil {
		return "", err
	}
	if err := a.keepExcerpt(ctx); err != nil {
		return "", err
	}
	remembered := a.State.copy().Log
	named, former, err := logsNamedBy(ctx, client, domain)
	if err != nil && remembered != nil {
		// Or taking the manifest down, or the name out of it, would hide the history.
		named, err = *remembered, nil
	}
	if err != nil {
		return "", err
	}
	a.openNamed = func(url string) (*tlog.Reader, error) { return openNamedLog(client, domain, url) }
	log, err := a.openNamed(named.URL)
	if err != nil {
		return "", err
	}
	if a.Policy != nil {
		a.Log = log
		return named.URL, nil
	}

	policy, err := tlog.NewPolicy(named.VKey)
	if remembered != nil && remembered.VKey != named.VKey {
		err = a.moveTo(ctx, domain, named, former)
	} else if err != nil {
		err = problem.BadInput.Errorf("the log key that %s names: %w", domain, err).
			WithHint("name the key with %s", option.Log)
	}
	if err != nil {
		return "", err
	}
	a.Log, a.Policy, a.named = log, policy, &named
	return named.URL, nil
}

func logsNamedBy(
	ctx context.Context, client *http.Client, domain string,
) (named claims.NamedLog, former []claims.NamedLog, err error) {
	found, err := discover.Domain(fetch.Retrying(ctx), client, domain, discover.Options{})
	if err != nil {
		return named, nil, err
	}
	defer found.Release()
	named = logOf(found.Manifest)
	if named.URL == "" {
		return named, nil, problem.BadInput.Errorf("the manifest of %s names no log", domain).
			WithHint("name one with %s, and its key with %s", option.LogLocation, option.Log)
	}
	former, err = claims.FormerLogs(found.Manifest)
	return named, former, err
}

func logOf(m *catalog.Manifest) claims.NamedLog {
	url, vkey := claims.Log(m)
	return claims.NamedLog{URL: url, VKey: strings.TrimSpace(vkey)}
}

// openNamedLog checks the URL first, because [tlog.Open] takes a location for the
// user's own choice, and so would read a local folder or a server on loopback.
func openNamedLog(client *http.Client, domain, url string) (*tlog.Reader, error) {
	var err error = problem.Refused.Errorf("that is no https URL")
	if strings.HasPrefix(url, "https://") {
		err = fetch.CheckEndpoint(client, url)
	}
	if err != nil {
		return nil, problem.Refused.Errorf("%s names a log at %q: %w", domain, text.Shorten(url, 300), err)
	}
	return tlog.Open(url, client), nil
}
