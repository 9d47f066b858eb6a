package fetch

import (
	"net/http"
	"net/netip"
	"net/url"

	"github.com/ardsign/ardsign/internal/format/origin"
)

// CheckEndpoint says why a URL should not be handed to a client that has no
// guard of its own, or returns nil. It refuses localhost and private addresses
// that the AllowPrivate of client does not cover, and plain http unless it is on
// loopback. It asks no DNS server, so a name may still lead to a private address.
func CheckEndpoint(client *http.Client, endpoint string) error {
	u, err := url.Parse(endpoint)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return refusal("it is not an https URL")
	}
	t, ours := OrDefault(client).Transport.(*transport)
	if !ours {
		t = defaultClient().Transport.(*transport)
	}
	host := origin.Host(u.Hostname())
	addr, err := netip.ParseAddr(host)
	isAddress := err == nil
	isLocalhost := origin.Within(host, "localhost") // RFC 6761, section 6.3

	switch {
	case !isAddress && origin.EndsInNumber(host):
		return refusal("%s is neither a name nor an address in its usual form", host)
	case u.Scheme == "http" && !isLocalhost && !addr.IsLoopback():
		return refusal("it is plain http, which only a loopback server may use")
	case t.guard.exempts(host):
		return nil
	case isAddress:
		return t.guard.check(addr)
	case isLocalhost && !t.guard.coversLoopback():
		return refusePrivate("%s is a loopback name, and is refused", host)
	}
	return nil
}
