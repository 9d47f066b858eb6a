//go:build unix

package child

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// A group is a process group: a program, and all that it starts.
type group struct {
	// ids holds that of the keeper's group, and the program's own, since one such as timeout starts a group.
	ids []int
	// keeper leads the first, and is nil on a system with no shell.
	keeper  *exec.Cmd
	killing sync.Once
}

// keeperScript is told the program's id. It ends both groups once its input does,
// which is when this process has gone, even by a signal that it cannot catch.
const keeperScript = `trap '' TERM INT HUP; read -r id; read -r _
kill -s TERM -- "-${id:-$$}" 0; sleep 1; kill -s KILL -- "-${id:-$$}" 0`

func startInGroup(cmd *exec.Cmd) (*group, error) {
	g := new(group)
	keeper := exec.Command("/bin/sh", "-c", keeperScript)
	keeper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	keeper.Env = []string{"PATH=/usr/bin:/bin"}
	// keeper holds this end of the pipe open, until its Wait.
	toKeeper, err := keeper.StdinPipe()
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if keeper.Start() == nil {
		g.keeper, g.ids, cmd.SysProcAttr.Pgid = keeper, []int{keeper.Process.Pid}, keeper.Process.Pid
	}
	if err := cmd.Start(); err != nil {
		g.kill()
		return nil, err
	}
	g.ids = append(g.ids, cmd.Process.Pid)
	fmt.Fprintln(toKeeper, cmd.Process.Pid)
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
	for _, id := range g.ids {
		_ = syscall.Kill(-id, s) // it fails only if there is no such group
	}
}

func statusOf(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
