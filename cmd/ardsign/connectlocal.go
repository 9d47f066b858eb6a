package main

import (
	"sync"

	"github.com/ardsign/ardsign/internal/mcp/upstream"
)

// A localServer is the program behind a relay. Another takes its place when a
// newer version is approved, or when it is allowed again after a denial.
type localServer struct {
	app *app
	// exited is closed once a program has ended by itself, or could not start.
	exited     chan struct{}
	noteExited func()

	mu      sync.Mutex
	running *upstream.Server
}

func newLocalServer(a *app) *localServer {
	l := &localServer{app: a, exited: make(chan struct{})}
	l.noteExited = sync.OnceFunc(func() { close(l.exited) })
	return l
}

func (l *localServer) start(command []string) *upstream.Server {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running != nil {
		l.running.Wait() // the relay has closed it, and it may still hold a port or a file
	}
	server, err := upstream.Start(command, l.app.stderr)
	if err != nil {
		l.app.report(err)
	}
	l.running = server
	go func() {
		if server.Wait(); !server.IsClosed() {
			l.noteExited()
		}
	}()
	return server
}

// end stops the program, and returns its exit status. That is 0 if there is none.
func (l *localServer) end() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running == nil {
		return 0
	}
	l.running.Close()
	return l.running.Wait()
}
