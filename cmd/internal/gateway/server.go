package gateway

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// drainTimeout is how long calls under way may take to finish, within
// Kubernetes' default of 30 seconds.
const drainTimeout = 25 * time.Second

// keysInterval is how often, at least, the keys that vouch for callers are read again.
const keysInterval = time.Minute

// Serve keeps the verdicts current and answers requests, until ctx ends.
// Then it takes no new request, ends the streams that would never end, and lets
// calls finish. A Gateway serves once.
func (g *Gateway) Serve(ctx context.Context) error {
	defer g.index.Close()
	listener, err := g.listen()
	if err != nil {
		return err
	}

	// An entry that is withdrawn during the drain is still cut off.
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	workers.Go(func() { g.watcher.Run(background) })
	workers.Go(func() { g.keepIndexed(background) })
	workers.Go(func() { g.followGrants(background) })
	workers.Go(func() { g.opts.Callers.Run(background, min(g.opts.Refresh, keysInterval), g.noteKeys) })
	defer workers.Wait()
	defer stopBackground()

	// There is no WriteTimeout, since a stream may last for days.
	server := &http.Server{
		Handler:           g,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ConnState:         g.limitConnections(),
		ErrorLog:          slog.NewLogLogger(g.log.Handler(), slog.LevelWarn),
	}
	g.log.Info("listening", "addr", listener.Addr().String(), "token", g.opts.Callers.Token != "")
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	g.drain(ctx, server)
	return err
}

func (g *Gateway) listen() (net.Listener, error) {
	unusable := func(err error) error {
		return problem.BadInput.Errorf("%s: %w", option.Listen, err).WithHint("write a free address, such as 127.0.0.1:8080")
	}
	address, err := net.ResolveTCPAddr("tcp", g.opts.Listen)
	if err != nil {
		return nil, unusable(err)
	}
	if g.address.isOpen && !address.IP.IsLoopback() {
		return nil, problem.BadInput.Errorf("without a token, the gate listens on loopback only").
			WithHint("%s, or listen on 127.0.0.1", authenticateHint)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, unusable(err)
	}
	if g.opts.TLS == nil {
		return listener, nil
	}
	config := g.opts.TLS.Clone()
	if g.opts.Callers.Bundles != nil {
		// Each request is judged, since a connection may outlast its SVID. A probe has none.
		config.ClientAuth = tls.RequestClientCert
	}
	return tls.NewListener(listener, config), nil
}

func (g *Gateway) drain(ctx context.Context, server *http.Server) {
	g.log.Info("stopping")
	g.startDraining()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	var closing sync.WaitGroup
	closing.Go(func() { g.closeRelays(func(string) bool { return true }) })
	defer closing.Wait()
	if err := server.Shutdown(ctx); err != nil {
		g.log.Warn("some calls were cut off", "after", drainTimeout.String())
		_ = server.Close() // its error is the listener's, which is closed already
		g.awaitRequests(time.Second)
	}
}

// awaitRequests lets the requests that were cut off write their lines of the log.
func (g *Gateway) awaitRequests(longest time.Duration) {
	for end := time.Now().Add(longest); g.inFlight.Load() > 0 && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
}

// limitConnections returns a hook that closes each connection past the limit.
func (g *Gateway) limitConnections() func(net.Conn, http.ConnState) {
	var open atomic.Int64
	warn := rate.Sometimes{Interval: 10 * time.Second}
	return func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateClosed, http.StateHijacked:
			open.Add(-1)
		case http.StateNew:
			n := open.Add(1)
			if n > int64(g.connections.Max) {
				warn.Do(func() { g.log.Warn("connections are refused", "error", g.connections.Exceeded().Error()) })
				_ = conn.Close()
			}
		}
	}
}
