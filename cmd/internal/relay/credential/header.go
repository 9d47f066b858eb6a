package credential

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// ParseHeader reads NAME=VARIABLE, and takes the header's value from that
// variable of the environment.
func ParseHeader(spec string, lookup func(string) (string, bool)) (name, value string, err error) {
	const usage = "write NAME=VARIABLE, and put the value in that environment variable"

	// People put the secret itself here by mistake, so no message repeats what follows the name.
	name, variable, found := strings.Cut(spec, "=")
	if !found || !httpguts.ValidHeaderFieldName(name) {
		return "", "", problem.BadInput.Errorf("%s does not start with a header's name and =", option.Header).WithHint(usage)
	}
	name = http.CanonicalHeaderKey(name)
	if isReserved(name) {
		return "", "", problem.BadInput.Errorf("the header %s belongs to the protocol, and cannot be set", name)
	}
	value, _ = lookup(variable)
	value = strings.TrimSpace(value) // a value read from a file ends in a line break
	if value == "" {
		return "", "", problem.BadInput.Errorf("the variable%s for the header %s is not set", shown(variable), name).
			WithHint(usage)
	}
	if !httpguts.ValidHeaderFieldValue(value) {
		return "", "", problem.BadInput.Errorf("the value for the header %s has a line break or control character", name)
	}
	return name, value, nil
}

// BearerPrefix marks the variable of a --header that holds only a token. Codex cannot put "Bearer" before one.
const BearerPrefix = "Bearer:"

// LookupHeader returns the value that the VARIABLE of a --header stands for.
func LookupHeader(variable string, lookupEnv func(string) (string, bool)) (string, bool) {
	name, isToken := strings.CutPrefix(variable, BearerPrefix)
	value, isSet := lookupEnv(name)
	if isToken && strings.TrimSpace(value) != "" {
		value = "Bearer " + strings.TrimSpace(value)
	}
	return value, isSet
}

// shown returns a variable's name for a message, unless it could be a secret.
func shown(variable string) string {
	const usual = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	letters := strings.TrimRight(variable, "0123456789")
	if letters == "" || strings.Trim(letters, usual) != "" {
		return ""
	}
	return " " + variable
}

func isReserved(name string) bool {
	switch name {
	case "Host", "Content-Length", "Content-Type", "Transfer-Encoding", "Connection", "Accept", "Last-Event-Id":
		return true
	}
	return strings.HasPrefix(name, "Mcp-")
}

// WithHeaders returns a client that adds headers to its requests to the endpoint's origin.
// The caller has decided that they may go there. A nil client is the guarded default.
func WithHeaders(client *http.Client, endpoint string, header http.Header) *http.Client {
	if len(header) == 0 {
		return client
	}
	o, _ := origin.Parse(endpoint) // if it is no URL, no request has its origin
	return &http.Client{Transport: &headerTransport{wrap(client), o, header}}
}

type headerTransport struct {
	wrapper
	origin origin.Origin
	header http.Header
}

func (t *headerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if origin.Of(req.URL) != t.origin {
		return t.send(req)
	}
	req = req.Clone(req.Context())
	for name, values := range t.header {
		if own := req.Header.Get("Cookie"); name == "Cookie" && own != "" {
			values = []string{strings.Join(values, "; ") + "; " + own} // the server's own cookies stay
		}
		req.Header[name] = values
	}
	return t.send(req)
}

// A wrapper is the part of a transport that passes requests to another client.
type wrapper struct{ client *http.Client }

func wrap(client *http.Client) wrapper { return wrapper{fetch.OrDefault(client)} }

// Wrapped returns the client that carries the requests.
func (w wrapper) Wrapped() *http.Client { return w.client }

func (w wrapper) send(req *http.Request) (*http.Response, error) {
	if w.client.Transport == nil {
		return http.DefaultTransport.RoundTrip(req)
	}
	return w.client.Transport.RoundTrip(req)
}
