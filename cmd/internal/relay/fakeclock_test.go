package relay_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/internal/test/testmcp"
)

// withFakeClock runs a test in a world whose time passes only while everything
// waits. Its connections are pipes, since a socket would keep the clock still.
func withFakeClock(t *testing.T, era testmcp.Era, filter *relay.Filter, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // lets a handler that sleeps see its client leave
		pipes := &pipeNetwork{t: t}
		transport := &http.Transport{DialContext: pipes.dial}
		t.Cleanup(transport.CloseIdleConnections)
		test(t, newWorldOn(t, network{pipes.serve, &http.Client{Transport: transport}}, era, approved, filter))
	})
}

// A pipeNetwork holds servers that are reached in memory.
type pipeNetwork struct {
	t         *testing.T
	listeners sync.Map // address to *pipeListener
	count     int
}

func (n *pipeNetwork) serve(handler http.Handler) (url string) {
	n.count++
	address := fmt.Sprint("127.0.0.1:", n.count)
	l := &pipeListener{conns: make(chan net.Conn)}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	n.listeners.Store(address, l)

	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(l) }()
	n.t.Cleanup(func() { _ = server.Close() })
	return "http://" + address
}

func (n *pipeNetwork) dial(_ context.Context, _, address string) (net.Conn, error) {
	found, ok := n.listeners.Load(address)
	if !ok {
		return nil, fmt.Errorf("nothing listens at %s", address)
	}
	l := found.(*pipeListener)
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

type pipeListener struct {
	conns  chan net.Conn
	ctx    context.Context
	cancel context.CancelFunc
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.cancel()
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
