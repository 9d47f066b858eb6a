package gateway

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/gateway/registryapi"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// access decides who may use the gate.
type access struct {
	// token is the digest of the bearer token, or nil if none is needed.
	// Digests have one length, so comparing them does not reveal the token's.
	token []byte
	// publicURL has no final slash. It is "" if clients' Host headers say where the gate is.
	publicURL    string
	publicOrigin origin.Origin
	// hosts are the names, beside localhost, that the gate answers to.
	hosts []string
}

func newAccess(opts Options) (access, error) {
	var a access
	if opts.Token != "" {
		sum := sha256.Sum256([]byte(opts.Token))
		a.token = sum[:]
	}
	for _, host := range opts.Hosts {
		a.hosts = append(a.hosts, hostOf(host))
	}
	if opts.PublicURL != "" {
		if err := a.setPublicURL(opts.PublicURL); err != nil {
			return a, err
		}
	}
	// A proxy would bring other machines' requests to loopback, where they would use the gate's credentials.
	for _, host := range a.hosts {
		if a.token == nil && !origin.IsLoopback(host) {
			return a, problem.BadInput.Errorf("without a token, the gate answers on loopback only, and not as %s", host).
				WithHint("set ARDGATE_TOKEN, or leave out --public-url and --allow-host")
		}
	}
	return a, nil
}

func (a *access) setPublicURL(publicURL string) error {
	u, err := url.Parse(publicURL)
	isWeb := err == nil && u.Hostname() != "" && (u.Scheme == "https" || u.Scheme == "http")
	if !isWeb || u.User != nil || strings.ContainsAny(publicURL, "?#") {
		return problem.BadInput.Errorf("%s is not the base URL of a service", option.PublicURL).
			WithHint("write it as https://HOST or https://HOST/PATH")
	}
	a.publicURL = strings.TrimRight(u.String(), "/")
	a.publicOrigin = origin.Of(u)
	a.hosts = append(a.hosts, a.publicOrigin.Host())
	return nil
}

// hostOf returns the name or address in a Host header.
func hostOf(hostAndPort string) string {
	return origin.Host((&url.URL{Host: hostAndPort}).Hostname())
}

// check returns the refusal of a request, or nil.
func (a *access) check(r *http.Request) *registryapi.Error {
	refuse := func(status int, reason, message string) *registryapi.Error {
		refusal := registryapi.Errorf(status, "%s", message)
		refusal.Reason = reason
		return refusal
	}
	switch {
	case !a.knowsHost(r.Host):
		return refuse(http.StatusForbidden, "host_not_allowed",
			"the gate does not answer to this Host: its operator can name it as the public URL, or as an allowed host")
	case !a.isOwnPage(r):
		return refuse(http.StatusForbidden, "origin_not_allowed", "the gate takes no request from another site's page")
	case !a.hasToken(r):
		return refuse(http.StatusUnauthorized, "unauthenticated", "the gate needs its token, as Authorization: Bearer TOKEN")
	}
	return nil
}

// knowsHost stops DNS rebinding, in which a page reaches the gate under the
// name of its own site. An address is no name, and cannot be rebound.
func (a *access) knowsHost(hostAndPort string) bool {
	host := hostOf(hostAndPort)
	if host == "localhost" || slices.Contains(a.hosts, host) {
		return true
	}
	address, err := netip.ParseAddr(host)
	return err == nil && (address.IsLoopback() || a.token != nil)
}

// isOwnPage reports whether a request comes from no browser, or from the gate's own origin.
func (a *access) isOwnPage(r *http.Request) bool {
	origins := r.Header["Origin"]
	if len(origins) == 0 {
		// A browser sends no Origin with the GET of an image or a frame.
		site := r.Header.Get("Sec-Fetch-Site")
		return site != "cross-site" && site != "same-site"
	}
	page, err := origin.Parse(origins[0])
	if err != nil || len(origins) > 1 {
		return false
	}
	// A proxy in front may have ended TLS, so the Host stands for either scheme.
	return page == a.publicOrigin ||
		page == origin.Of(&url.URL{Scheme: "https", Host: r.Host}) ||
		page == origin.Of(&url.URL{Scheme: "http", Host: r.Host})
}

func (a *access) hasToken(r *http.Request) bool {
	if a.token == nil {
		return true
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	sum := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return subtle.ConstantTimeCompare(sum[:], a.token) == 1 && strings.EqualFold(scheme, "Bearer")
}

// baseURL returns where the client of a checked request finds the gate, with no final slash.
func (a *access) baseURL(r *http.Request) string {
	switch {
	case a.publicURL != "":
		return a.publicURL
	case r.TLS != nil:
		return "https://" + r.Host
	}
	return "http://" + r.Host
}
