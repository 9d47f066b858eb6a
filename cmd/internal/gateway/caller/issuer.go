package caller

import (
	"context"
	"crypto"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// An Issuer is an OpenID Connect provider, with the keys that it last listed.
//
// go-oidc's own key set is not used. It keeps a removed key until a token names
// an unknown one, asks again for each forged token, and reads without a limit.
type Issuer struct {
	// URL is as tokens spell it.
	URL      string
	audience string
	client   *http.Client
	grace    time.Duration

	keys    atomic.Pointer[keySet]
	fetches singleflight.Group
	// forNewKeys and forNewCallers pace the requests that tokens bring about.
	forNewKeys, forNewCallers *rate.Limiter

	mu sync.Mutex
	// admitted holds the subjects that have been let in.
	admitted map[string]bool
}

// A keySet is the outcome of asking for the keys.
type keySet struct {
	keys []jose.JSONWebKey
	// isListed says that some request has succeeded.
	isListed bool
	// err says why the last request failed, and failingSince when the first did. keys are then older.
	err          error
	failingSince time.Time
}

// NewIssuer contacts nobody. Its keys stand in during an outage for grace. The user named
// its host, which may therefore be private: for the issuer alone, and for no manifest.
func NewIssuer(issuerURL, audience string, client *http.Client, grace time.Duration) (*Issuer, error) {
	u, err := url.Parse(issuerURL)
	if err != nil || u.Hostname() == "" || u.User != nil || strings.ContainsAny(issuerURL, "?#") ||
		u.Scheme != "https" && (u.Scheme != "http" || !origin.IsLoopback(u.Hostname())) {
		return nil, problem.BadInput.Errorf("the issuer is not an https URL").
			WithHint("write it as its tokens do in iss, such as https://login.acme.example")
	}
	client = fetch.Derive(client, func(c *fetch.Config) {
		if fetch.MayExempt(u.Hostname()) {
			c.AllowPrivate = append(c.AllowPrivate, u.Hostname())
		}
	})
	i := &Issuer{
		URL: issuerURL, audience: audience, client: client, grace: grace, admitted: map[string]bool{},
		forNewKeys: rate.NewLimiter(1, 3), forNewCallers: rate.NewLimiter(1, 3),
	}
	i.keys.Store(&keySet{err: fmt.Errorf("%s has not answered yet", issuerURL), failingSince: time.Now()})
	return i, nil
}

// MetadataURL returns where the issuer describes itself.
func (i *Issuer) MetadataURL() string {
	return strings.TrimSuffix(i.URL, "/") + "/.well-known/openid-configuration"
}

// confirmKeys asks for the keys, or waits for a request that is under way, and
// returns what is then known. It asks only if pace is nil, or allows it.
func (i *Issuer) confirmKeys(ctx context.Context, pace *rate.Limiter) *keySet {
	done := i.fetches.DoChan("", func() (any, error) {
		if pace == nil || pace.Allow() {
			i.keys.Store(i.nextKeys(context.WithoutCancel(ctx))) // others wait for it too
		}
		return nil, nil
	})
	select {
	case <-done:
		return i.keys.Load()
	case <-ctx.Done():
		return &keySet{err: context.Cause(ctx)}
	}
}

func (i *Issuer) nextKeys(ctx context.Context) *keySet {
	ctx, cancel := context.WithTimeout(ctx, 2*fetch.Timeout(i.client))
	defer cancel()
	keys, err := i.fetchKeys(ctx)
	if err == nil {
		return &keySet{keys: keys, isListed: true}
	}
	last := *i.keys.Load()
	if last.err == nil {
		last.failingSince = time.Now().Round(0) // the grace goes by the calendar
	}
	last.err = err
	return &last
}

func (i *Issuer) fetchKeys(ctx context.Context) ([]jose.JSONWebKey, error) {
	metadata, err := i.get(ctx, i.MetadataURL())
	if err != nil {
		return nil, err
	}
	if named := metadata.Get("issuer").Text(); named != i.URL {
		return nil, fmt.Errorf("the metadata of %s names the issuer %.200q, and the two must be spelled alike", i.URL, named)
	}
	listed, err := i.get(ctx, metadata.Get("jwks_uri").Text())
	if err != nil {
		return nil, fmt.Errorf("the issuer's jwks_uri: %w", err)
	}
	if !listed.Get("keys").IsArray() {
		return nil, fmt.Errorf("the jwks_uri of %s gives no key set", i.URL)
	}
	return signingKeys(listed), nil
}

// signingKeys returns the public keys of a key set that may sign.
func signingKeys(listed jsondoc.Value) (keys []jose.JSONWebKey) {
	for element := range listed.Get("keys").Elements() {
		// RFC 7517 has a key skipped that cannot be read.
		var key jose.JSONWebKey
		if key.UnmarshalJSON([]byte(element)) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	return keys
}

func (i *Issuer) get(ctx context.Context, address string) (jsondoc.Value, error) {
	request := fetch.Request{URL: address, Limit: limit.OAuthDocument, Typed: origin.Among(address, []string{i.URL})}
	body, _, err := fetch.Get(ctx, i.client, request)
	if err != nil {
		return jsondoc.Absent, err
	}
	doc, err := jsondoc.Parse(body)
	if err != nil {
		return jsondoc.Absent, fmt.Errorf("%s: %w", origin.WithoutQuery(address), err)
	}
	return doc.Root, nil
}

// keysFor returns the keys of a set that may have made a signature.
func (i *Issuer) keysFor(set *keySet, header jose.Header) []crypto.PublicKey {
	if set.err != nil && time.Since(set.failingSince) >= i.grace {
		return nil
	}
	var keys []crypto.PublicKey
	for _, key := range set.keys {
		isNamed := header.KeyID == "" || header.KeyID == key.KeyID
		if isNamed && (key.Algorithm == "" || key.Algorithm == header.Algorithm) {
			keys = append(keys, key.Key)
		}
	}
	return keys
}

// isAdmitted reports whether a subject has been let in before.
func (i *Issuer) isAdmitted(subject string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.admitted[subject]
}

func (i *Issuer) admit(subject string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if len(i.admitted) == limit.KnownCallers.Max {
		clear(i.admitted)
	}
	i.admitted[strings.Clone(subject)] = true
}
