package netflags

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/tlog"
)

// log reads --log-vkey and --log-policy. Given both, the key names the log and
// the policy its witnesses.
func (f *Flags) log() (policy *tlog.Policy, err error) {
	if f.LogPolicy != "" {
		data, err := ReadLines(f.LogPolicy, limit.Policy)
		if err != nil {
			return nil, fmt.Errorf("--log-policy: %w", err)
		}
		if policy, err = tlog.ParsePolicy(data); err != nil {
			return nil, fmt.Errorf("%s: %w", f.LogPolicy, err)
		}
	}
	if f.LogVKey == "" {
		return policy, nil
	}
	vkey, err := readVKey(f.LogVKey)
	switch {
	case err != nil:
	case policy == nil:
		policy, err = tlog.NewPolicy(vkey)
	default:
		policy, err = policy.WithLog(vkey)
	}
	if err != nil {
		return nil, fmt.Errorf("--log-vkey: %w", err)
	}
	return policy, nil
}

// readVKey returns the key in the file called arg, or arg if it is a key itself.
func readVKey(arg string) (string, error) {
	vkey := strings.TrimSpace(arg)
	data, err := ReadLines(arg, limit.Key)
	if err == nil {
		vkey = strings.TrimSpace(string(data))
	} else if strings.Count(vkey, "+") < 2 || errors.Is(err, fs.ErrPermission) {
		return "", problem.BadInput.Errorf("%w", err).WithHint("give the line that ardsign log init printed, or a file that holds it")
	}
	if strings.HasPrefix(vkey, "PRIVATE+KEY+") {
		return "", problem.BadInput.Errorf("this is the log's private key").WithHint("give the public line that ardsign log init printed")
	}
	return vkey, nil
}
