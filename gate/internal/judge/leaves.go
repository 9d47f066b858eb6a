package judge

import (
	"context"
	"errors"

	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/tlog"
)

// readAllLeaves calls visit for each leaf of c, as [tlog.Reader.Leaves] does from index 0. It takes
// from file those that c still covers, fetches the rest, and leaves them all in file for the next process.
func readAllLeaves(
	ctx context.Context, log *tlog.Reader, c tlog.Checkpoint, file state.LeafFile, visit func(uint64, []byte) error,
) error {
	stored, err := provenLeaves(ctx, log, c, file)
	if err != nil {
		return err
	}
	var lines []byte
	kept := 0
	keep := func(index uint64, leaf []byte) error {
		fits := int64(len(lines)+len(leaf)) < limit.LogLeaves.Max
		if file != "" && fits && index == uint64(kept) {
			lines = append(append(lines, leaf...), '\n')
			kept++
		}
		return visit(index, leaf)
	}
	for index, leaf := range stored {
		if err := keep(uint64(index), leaf); err != nil {
			return err
		}
	}
	if len(stored) > 0 && uint64(len(stored)) == c.Size {
		return nil
	}
	if err := log.Leaves(ctx, c, uint64(len(stored)), keep); err != nil {
		return err
	}
	if kept > len(stored) {
		file.Write(lines)
	}
	return nil
}

// provenLeaves returns the leaves in file, as far as c reaches, if the log at c begins with them.
func provenLeaves(ctx context.Context, log *tlog.Reader, c tlog.Checkpoint, file state.LeafFile) ([][]byte, error) {
	stored := file.Read(c.Size)
	if len(stored) == 0 {
		return nil, nil
	}
	var prefix tlog.Prefix
	for _, leaf := range stored {
		prefix = prefix.Append(leaf)
	}
	err := log.Consistent(ctx, prefix.Checkpoint(), c)
	if errors.Is(err, tlog.ErrInconsistent) {
		// Nobody signed the file. It may be damaged, or be that of another log with the same origin.
		return nil, nil
	}
	return stored, err
}
