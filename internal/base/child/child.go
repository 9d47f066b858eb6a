// Package child runs a program that speaks on its standard input and output, and
// sees to it that nothing which the program starts outlives it, or this process.
package child

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"
)

// patience is how long a program has to exit once its input is closed, and again once it is asked to.
const patience = 2 * time.Second

// A Process is safe for concurrent use.
type Process struct {
	Stdin io.WriteCloser
	// Stdout ends soon after the process has. Its reader closes it.
	Stdout io.ReadCloser

	group     *group
	stopping  sync.Once
	wasForced atomic.Bool
	exited    chan struct{}
	status    int
}

// Start starts a command in this process's folder and environment.
func Start(command []string, stderr io.Writer) (*Process, error) {
	cmd := exec.Command(command[0], command[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // the user's PATH has a relative folder, as it did for the client
	}
	// Wait would close a pipe of cmd's own before its last line was read.
	stdout, childStdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childStdout.Close()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = childStdout, stderr, patience

	p := &Process{Stdout: stdout, exited: make(chan struct{})}
	p.Stdin, err = cmd.StdinPipe()
	if err == nil {
		p.group, err = startInGroup(cmd)
	}
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	go func() {
		_ = cmd.Wait() // the status says how it ended
		p.status = statusOf(cmd.ProcessState)
		p.group.kill()
		// A daemon that has left the group may still hold the pipe.
		_ = stdout.SetReadDeadline(time.Now().Add(patience))
		close(p.exited)
	}()
	return p, nil
}

// Stop gives the program time to exit, then asks it to, and then kills it. It does not wait.
// The caller closes Stdin.
func (p *Process) Stop() {
	p.stopping.Do(func() {
		go func() {
			for _, force := range []func(){p.group.terminate, p.group.kill} {
				select {
				case <-p.exited:
					return
				case <-time.After(patience):
				}
				p.wasForced.Store(true)
				force()
			}
		}()
	})
}

// Wait returns the program's exit status, as a shell would give it. That is 0 if Stop had to end it.
func (p *Process) Wait() int {
	<-p.exited
	if p.wasForced.Load() {
		return 0
	}
	return p.status
}
