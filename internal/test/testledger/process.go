package testledger

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Ports returns n ports that were free on 127.0.0.1 a moment ago.
func Ports(tb testing.TB, n int) (ports []string) {
	for range n {
		listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
		Must(tb, err)
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

// A Process is a program that a test has started, and that ends with the test.
type Process struct {
	*os.Process
	// Wait returns how it ended.
	Wait func() error

	tb     testing.TB
	output string
	ended  chan struct{}
}

// Start starts cmd, and keeps what it prints.
func Start(tb testing.TB, cmd *exec.Cmd) *Process {
	output, err := os.Create(filepath.Join(tb.TempDir(), "output"))
	Must(tb, err)
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	Must(tb, cmd.Start())
	p := &Process{
		Process: cmd.Process, Wait: sync.OnceValue(cmd.Wait), tb: tb, output: output.Name(), ended: make(chan struct{}),
	}
	go func() {
		_ = p.Wait()
		close(p.ended)
	}()
	tb.Cleanup(p.Stop)
	return p
}

// Stop kills the process, and waits for it to be gone.
func (p *Process) Stop() {
	_ = p.Kill() // it may have ended
	<-p.ended
}

// Output returns what the process has printed so far.
func (p *Process) Output() string {
	data, err := os.ReadFile(p.output)
	Must(p.tb, err)
	return string(data)
}

// Await waits for the process to print a pattern, and returns its last group.
func (p *Process) Await(pattern string) string {
	p.tb.Helper()
	re := regexp.MustCompile(pattern)
	var found []string
	p.Until(pattern, func() bool {
		found = re.FindStringSubmatch(p.Output())
		return found != nil
	})
	return found[len(found)-1]
}

// Until waits for a condition, and ends the test if the process ends first.
func (p *Process) Until(what string, ready func() bool) {
	p.tb.Helper()
	for timeout := time.After(2 * time.Minute); !ready(); {
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-p.ended:
		case <-timeout:
		}
		if !ready() {
			p.tb.Fatalf("waited in vain for %s; the process printed:\n%s", what, p.Output())
		}
	}
}
