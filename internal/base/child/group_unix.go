//go:build unix

package child

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// A group is a process group: a program, and all that it starts.
type group struct {
	id int
	// keeper leads the group, so that its id is not used again. It is nil on a system with no shell.
	keeper  *exec.Cmd
	killing sync.Once
}

// keeperScript ends its own group once its input does, which is when this
// process has gone, even by a signal that it cannot catch.
const keeperScript = `trap '' TERM INT HUP; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0`

func startInGroup(cmd *exec.Cmd) (*group, error) {
	g := new(group)
	keeper := exec.Command("/bin/sh", "-c", keeperScript)
	keeper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	keeper.Env = []string{"PATH=/usr/bin:/bin"}
	// keeper holds this end of the pipe open, until its Wait.
	if _, err := keeper.StdinPipe(); err != nil {
		return nil, err
	}
	if keeper.Start() == nil {
		g.keeper, g.id = keeper, keeper.Process.Pid
	}

	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	if err := cmd.Start(); err != nil {
		g.kill()
		return nil, err
	}
	if g.keeper == nil {
		g.id = cmd.Process.Pid
	}
	return g, nil
}

func (g *group) terminate() { g.signal(syscall.SIGTERM) }

func (g *group) kill() {
	g.killing.Do(func() {
		g.signal(syscall.SIGKILL)
		if g.keeper != nil {
			_ = g.keeper.Wait() // it was killed
		}
	})
}

func (g *group) signal(s syscall.Signal) {
	// The id 0 would stand for this process's own group.
	if g.id != 0 {
		_ = syscall.Kill(-g.id, s) // it fails only if nothing is left
	}
}

func statusOf(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
