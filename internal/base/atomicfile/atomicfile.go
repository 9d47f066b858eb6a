// Package atomicfile writes users' files whole or not at all, and keeps two
// commands from losing each other's changes.
//
// A command that edits a file calls [Lock], reads the file, and hands what it
// read to [Replace]. The lock makes other commands wait. An editor takes no
// lock, so Replace looks at the file once more.
package atomicfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ardsign/ardsign/internal/base/paths"
)

// ErrChanged is wrapped by the error of a [Replace] that would have lost an edit.
var ErrChanged = errors.New("the file changed after it was read, so it is left as it is")

// Write replaces the file at path, or makes it. The file keeps its mode, and
// a symbolic link keeps pointing at it.
func Write(path string, data []byte) error {
	return write(path, contentOf(data), func() error { return nil })
}

// Stream is [Write] for bytes that are too many to hold. fill may be called again, each time for an empty file.
func Stream(path string, fill func(io.Writer) error) error {
	return write(path, fill, func() error { return nil })
}

// Replace is like [Write], but refuses with [ErrChanged] unless the file still
// holds old. A nil old means that there was no file.
func Replace(path string, old, data []byte) error {
	return edit(path, data, func() error { return holds(path, old) })
}

// ReplaceIf is [Replace] for a caller that does not hold the old bytes. It asks
// isUnchanged at the last moment, and refuses with [ErrChanged] if that is false.
func ReplaceIf(path string, data []byte, isUnchanged func() bool) error {
	return edit(path, data, func() error {
		if !isUnchanged() {
			return ErrChanged
		}
		return nil
	})
}

// leftoverDigits is the fewest digits that follow ".NAME" in the name of a temporary file.
const leftoverDigits = 15

// edit is write for a file that check guards. It then removes the temporary copies that killed
// processes have left, which may hold secrets. A live process whose copy is removed makes another.
func edit(path string, data []byte, check func() error) error {
	if err := write(path, contentOf(data), check); err != nil {
		return err
	}
	target := paths.Real(path)
	folder := filepath.Dir(target)
	neighbours, _ := os.ReadDir(folder) // the edit is done, whatever becomes of them
	for _, neighbour := range neighbours {
		digits, found := strings.CutPrefix(neighbour.Name(), "."+filepath.Base(target))
		if found && len(digits) >= leftoverDigits && strings.Trim(digits, "0123456789") == "" {
			_ = os.Remove(filepath.Join(folder, neighbour.Name()))
		}
	}
	return nil
}

// holds returns [ErrChanged] unless the file at path holds old, or is absent
// and old is nil.
func holds(path string, old []byte) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if old == nil {
			return nil
		}
		return ErrChanged
	}
	if err != nil {
		return err
	}
	defer f.Close()

	// One byte more than old is enough to see that the file grew.
	now := make([]byte, len(old)+1)
	n, err := io.ReadFull(f, now)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if old == nil || !bytes.Equal(now[:n], old) {
		return ErrChanged
	}
	return nil
}

// write calls check once the new bytes are on disk, just before they take the
// file's place.
func write(path string, fill content, check func() error) error {
	target := paths.Real(path)
	if info, err := os.Stat(target); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}

	// A killed process leaves its temporary file, and a web server would
	// publish one in .well-known. The folder above may be read-only or on
	// another disk, and then there is no choice.
	folder := filepath.Dir(target)
	above, isWellKnown := aboveWellKnown(folder)
	var err error
	if isWellKnown {
		err = replaceAgainIfLost(target, above, fill, check)
	}
	if !isWellKnown || (err != nil && !errors.Is(err, ErrChanged)) {
		err = replaceAgainIfLost(target, folder, fill, check)
	}
	if err != nil {
		return pathError("write", path, err)
	}
	return nil
}

// replaceAgainIfLost is replace, begun again if another process's [edit] took the temporary file for a leftover.
func replaceAgainIfLost(path, tempDir string, fill content, check func() error) (err error) {
	const attempts = 10
	for range attempts {
		err = replace(path, tempDir, fill, check)
		if rename, ok := errors.AsType[*os.LinkError](err); !ok || !errors.Is(rename, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// Create makes a new file. If path exists, the error wraps [fs.ErrExist].
func Create(path string, data []byte, perm fs.FileMode) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	if err := errors.Join(contentOf(data).writeTo(f), f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// A content writes all the bytes of a file. It may be called again for another.
type content func(io.Writer) error

func contentOf(data []byte) content {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

func (c content) writeTo(f *os.File) error { return errors.Join(c(f), f.Sync()) }

// aboveWellKnown returns the parent of the .well-known that folder is, or lies in.
func aboveWellKnown(folder string) (above string, found bool) {
	for parent := filepath.Dir(folder); parent != folder; parent = filepath.Dir(folder) {
		if filepath.Base(folder) == ".well-known" {
			return parent, true
		}
		folder = parent
	}
	return "", false
}

// pathError names the user's file in place of a temporary one, which the user never heard of.
func pathError(op, path string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
