package child

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A group is a job object, whose processes end when its handle is closed, as it is when this process ends.
type group struct {
	job     windows.Handle
	killing sync.Once
}

func startInGroup(cmd *exec.Cmd) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &group{job: job}
	if err = cmd.Start(); err != nil {
		g.kill()
		return nil, err
	}
	if err = g.adopt(cmd.Process); err != nil {
		g.kill()
		return nil, errors.Join(err, cmd.Process.Kill())
	}
	return g, nil
}

func (g *group) adopt(process *os.Process) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err := windows.SetInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	handle, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(process.Pid))
	if err != nil {
		return err
	}
	return errors.Join(windows.AssignProcessToJobObject(g.job, handle), windows.CloseHandle(handle))
}

// terminate kills, since Windows has no signal that asks.
func (g *group) terminate() { g.kill() }

func (g *group) kill() {
	g.killing.Do(func() { _ = windows.CloseHandle(g.job) })
}

func statusOf(state *os.ProcessState) int { return state.ExitCode() }
