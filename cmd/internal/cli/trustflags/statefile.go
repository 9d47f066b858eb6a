package trustflags

import (
	"os"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/tlog/audit"
)

// A Role is a kind of command that remembers. Each has a format of its own.
type Role string

// The roles. The auditors are history, monitor and log check.
const (
	Consumer Role = "consumer"
	Auditor  Role = "auditor"
)

// StateFile returns the file in which a role remembers under --state path, or "" if that is off.
// It is path.ROLE if that exists or path holds the other role's state, and otherwise path itself.
// A damaged file holds nobody's state, so it is picked, and opening it fails.
func StateFile(path string, role Role) string {
	if path == "" || path == stateOff {
		return ""
	}
	other := Auditor
	if role == Auditor {
		other = Consumer
	}
	if beside := path + "." + string(role); exists(beside) || other.owns(path) {
		return beside
	}
	return path
}

// owns reports whether path holds a sound state of the role.
func (r Role) owns(path string) bool {
	if r == Consumer {
		_, err := gate.OpenState(path)
		return err == nil && exists(path)
	}
	// An auditor whose first run failed has left only a checkpoint.
	return (exists(path) || exists(path+audit.SeenSuffix)) && new(audit.Auditor).Load(path) == nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
