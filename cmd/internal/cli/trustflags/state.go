package trustflags

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/gate"
)

// stateOff is the value of --state that turns it off.
const stateOff = "off"

// StateUsage is the help of --state, less its default.
const StateUsage = "remember what was seen in `FILE|off`"

// RegisterState adds a consumer's --state.
func RegisterState(fs *pflag.FlagSet, value *string) {
	netflags.NonEmptyVar(fs, value, "state", StateUsage+" (default ardsign/state.json in your configuration folder)")
}

// StatePath returns the file that a consumer's --state stands for, or "" if that is off.
func StatePath(value string) (string, error) {
	if value != "" {
		return StateFile(value, Consumer), nil
	}
	folder, err := os.UserConfigDir()
	if err != nil {
		return "", err
	}
	return StateFile(filepath.Join(folder, "ardsign", "state.json"), Consumer), nil
}

// OpenStored returns the state that a value of --state stands for, or nil if it is off or has no file yet.
func OpenStored(value string) (*gate.State, error) {
	path, err := StatePath(value)
	if err != nil || path == "" {
		return nil, err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return gate.OpenState(path)
}

// openState returns nil if nothing is to outlast the process.
func (f *Flags) openState(net *netflags.Flags, warn func(message string)) (*gate.State, error) {
	// What a trial shows is not what the publisher serves.
	isTrial := net.Offline || len(net.Maps) > 0 || len(net.DIDDocs) > 0 || net.At != ""
	if f.State == stateOff || f.State == "" && isTrial {
		return nil, nil
	}
	if f.State != "" {
		return gate.OpenState(StateFile(f.State, Consumer))
	}

	var once sync.Once
	onUnwritable := func(err error) {
		once.Do(func() {
			warn(fmt.Sprintf("keys and withdrawals are remembered only while this process runs: %v; "+
				"give --state a file that can be written", err))
		})
	}
	path, err := StatePath("")
	if err != nil {
		onUnwritable(err)
		return nil, nil
	}
	return gate.OpenStateIfWritable(path, onUnwritable)
}
