package netflags

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/tlog"
)

// log reads --log-vkey and --log-policy. Given both, the key names the log and
// the policy its witnesses.
func (f *Flags) log() (*tlog.Policy, error) {
	if f.LogPolicy == "" && f.LogVKey == "" {
		return nil, nil
	}
	policy := new(tlog.Policy) // which asks for no witness
	if f.LogPolicy != "" {
		data, err := limit.Policy.ReadFileIn(f.Files, f.LogPolicy)
		if err != nil {
			return nil, fmt.Errorf("--log-policy: %w", err)
		}
		policy, err = tlog.ParsePolicy(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.LogPolicy, err)
		}
	}
	if f.LogVKey == "" {
		return policy, nil
	}
	vkey, err := f.readVKey(f.LogVKey)
	if err == nil {
		policy, err = policy.WithLog(vkey)
	}
	if err != nil {
		return nil, fmt.Errorf("--log-vkey: %w", err)
	}
	return policy, nil
}

// readVKey returns the key in the file called arg, or arg if it is a key itself.
func (f *Flags) readVKey(arg string) (string, error) {
	vkey := strings.TrimSpace(arg)
	data, err := limit.ParseFileIn(f.Files, limit.Key, arg, text.Lines)
	if err == nil {
		vkey = strings.TrimSpace(string(data))
	} else if strings.Count(vkey, "+") < 2 || errors.Is(err, fs.ErrPermission) {
		return "", problem.BadInput.Errorf("%w", err).
			WithHint("give the line that ardsign log init printed, or a file that holds it")
	}
	return vkey, nil
}

// OpenLog opens the value of --log. It refuses a URL that cannot be read, lest a report repeat its token.
func OpenLog(location string, client *http.Client) (*tlog.Reader, error) {
	if origin.HasUser(location) || origin.WithoutQuery(location) != location {
		return nil, problem.BadInput.Errorf("--log: a log's URL can have no user name, query or fragment")
	}
	return tlog.Open(location, client), nil
}
