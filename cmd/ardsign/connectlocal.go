package main

import (
	"io"
	"sync"

	"github.com/ardsign/ardsign/internal/mcp/upstream"
)

// A localServer is the program behind a relay. Another takes its place when a
// newer version is approved, or when it is allowed again after a denial.
type localServer struct {
	stderr io.Writer
	// onExit, if set, is called once a program has ended by itself, or could not start.
	onExit func()

	mu       sync.Mutex
	running  *upstream.Server
	startErr error
}

func (l *localServer) start(command []string) *upstream.Server {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running != nil {
		l.running.Wait() // it has been closed, and may still hold a port or a file
	}
	server, err := upstream.Start(command, l.stderr)
	l.running, l.startErr = server, err
	go func() {
		server.Wait()
		if l.onExit != nil && !server.IsClosed() {
			l.onExit()
		}
	}()
	return server
}

// end stops the program, and returns its exit status. That is 0 if there is none.
func (l *localServer) end() (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running == nil {
		return 0, nil
	}
	l.running.Close()
	return l.running.Wait(), l.startErr
}
