package gateway

import (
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

// An address holds the names under which clients may reach the gate.
type address struct {
	// isOpen says that callers need no credential, so that only loopback may be served.
	isOpen bool
	// publicURL has no final slash. It is "" if clients' Host headers say where the gate is.
	publicURL    string
	publicOrigin origin.Origin
	// hosts are the names, beside localhost, that the gate answers to.
	hosts []string
}

const authenticateHint = "set ARDGATE_TOKEN, --oidc-issuer or --caller-bundle"

func newAddress(opts Options) (address, error) {
	a := address{isOpen: opts.Callers.IsOpen()}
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
		if a.isOpen && !origin.IsLoopback(host) {
			return a, problem.BadInput.Errorf("without a token, the gate answers on loopback only, and not as %s", host).
				WithHint("%s, or leave out --public-url and --allow-host", authenticateHint)
		}
	}
	return a, nil
}

func (a *address) setPublicURL(publicURL string) error {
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
func (a *address) check(r *http.Request) *registryapi.Error {
	switch {
	case !a.knowsHost(r.Host):
		return registryapi.Refuse(http.StatusForbidden, "host_not_allowed",
			"the gate does not answer to this Host: its operator can name it as the public URL, or as an allowed host")
	case !a.isOwnPage(r):
		return registryapi.Refuse(http.StatusForbidden, "origin_not_allowed",
			"the gate takes no request from another site's page")
	}
	return nil
}

// knowsHost stops DNS rebinding, in which a page reaches the gate under the
// name of its own site. An address is no name, and cannot be rebound.
func (a *address) knowsHost(hostAndPort string) bool {
	host := hostOf(hostAndPort)
	if host == "localhost" || slices.Contains(a.hosts, host) {
		return true
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && (ip.IsLoopback() || !a.isOpen)
}

// isOwnPage reports whether a request comes from no browser, or from the gate's own origin.
func (a *address) isOwnPage(r *http.Request) bool {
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

// baseURL returns where the client of a checked request finds the gate, with no final slash.
func (a *address) baseURL(r *http.Request) string {
	switch {
	case a.publicURL != "":
		return a.publicURL
	case r.TLS != nil:
		return "https://" + r.Host
	}
	return "http://" + r.Host
}
