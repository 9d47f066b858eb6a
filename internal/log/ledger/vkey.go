package ledger

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/tlog"
)

// vkeyFile holds a log's public key, of which a checkpoint has only a hash.
const vkeyFile = "vkey"

// VKey returns the public key that is stored with the log in dir, if that key
// signed the checkpoint there. That shows only that the folder agrees with itself.
// If no key is stored, the error wraps [fs.ErrNotExist].
func VKey(ctx context.Context, dir string) (string, error) {
	data, err := limit.Key.ReadFile(filepath.Join(dir, vkeyFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", problem.BadInput.Errorf("%s holds no log's public key: %w", dir, fs.ErrNotExist)
	}
	if err != nil {
		return "", err
	}
	line, err := text.DecodeString(data)
	if err != nil {
		return "", err
	}
	vkey := strings.TrimSpace(line)
	return vkey, CheckVKey(ctx, dir, vkey)
}

// CheckVKey checks that vkey signed the checkpoint in dir.
func CheckVKey(ctx context.Context, dir, vkey string) error {
	policy, err := tlog.NewPolicy(vkey)
	if err != nil {
		return err
	}
	_, err = tlog.Open(dir, nil).Checkpoint(ctx, policy)
	if err != nil && problem.KindOf(err) == problem.Refused {
		return problem.Refused.Errorf("the checkpoint in %s is not signed by the key %s", dir, vkey)
	}
	return err
}
