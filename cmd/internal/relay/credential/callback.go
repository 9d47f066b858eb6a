package credential

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
)

const usualRedirect = "http://127.0.0.1/callback"

// parseRedirect reads a URL that a browser may bring a code to. Its port is the given one, if it names none.
func parseRedirect(address string, port int) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" || !origin.IsLoopback(u.Hostname()) || u.User != nil || u.Fragment != "" {
		return nil, problem.BadInput.Errorf("%s must be plain http on this machine", option.OAuthRedirect).
			WithHint("write it as http://localhost:PORT/PATH, or with 127.0.0.1")
	}
	given := strconv.Itoa(port)
	if port != 0 && u.Port() != "" && u.Port() != given {
		return nil, problem.BadInput.Errorf("%s and %s name different ports", option.OAuthRedirect, option.OAuthPort)
	}
	u.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), given))
	return u, nil
}

// chooseRedirect returns the user's redirect URL, or else the first on this machine
// that the client's metadata document lists, or else ours.
func (u *user) chooseRedirect(ctx context.Context) (*url.URL, error) {
	if u.Redirect == "" && u.Client.isDocument() {
		document, _ := u.get(ctx, u.Client.ID) // only the provider needs to reach it
		for _, listed := range document.Get("redirect_uris").Texts() {
			if redirect, err := parseRedirect(listed, u.Port); err == nil {
				return redirect, nil
			}
		}
	}
	return parseRedirect(cmp.Or(u.Redirect, usualRedirect), u.Port)
}

// A callback is the loopback server that the browser comes back to.
type callback struct {
	url      *url.URL
	listener net.Listener
	server   *http.Server
	answers  chan url.Values
}

// listen starts a callback, which takes only answers that know the state.
func listen(redirect *url.URL, state string) (*callback, error) {
	host := redirect.Hostname()
	if net.ParseIP(host) == nil {
		host = "127.0.0.1" // localhost, whatever a resolver would make of it
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, redirect.Port()))
	if err != nil {
		return nil, problem.Unavailable.Errorf("the browser would have nowhere to come back to: %w", err).
			WithHint("free that port, or choose another with %s or %s", option.OAuthPort, option.OAuthRedirect)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	c := &callback{url: new(*redirect), listener: listener, answers: make(chan url.Values, 1)}
	c.url.Host = net.JoinHostPort(redirect.Hostname(), port)

	serve := func(w http.ResponseWriter, r *http.Request) {
		// Any page in the browser can reach this port, but only one knows the state.
		if r.URL.Path != cmp.Or(redirect.Path, "/") || r.URL.Query().Get("state") != state {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, "ardsign has your answer. You can close this page.")
		select {
		case c.answers <- r.URL.Query():
		default:
		}
	}
	c.server = &http.Server{Handler: http.HandlerFunc(serve), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = c.server.Serve(listener) }() // it ends with an error when it is shut down
	return c, nil
}

func (c *callback) close() {
	// The browser should get its page, but a connection that it keeps spare must not delay us.
	brief, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	_ = c.server.Shutdown(brief)
	_ = c.server.Close()
	_ = c.listener.Close() // the server may not have begun
}
