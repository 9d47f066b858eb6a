package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/ardsign/ardsign/internal/base/paths"
)

// A Scratch is a folder for temporary files, so that a killed process leaves
// none among the files that it was writing. Its owner empties it.
type Scratch string

// Write is like the function [Write], and also makes the file's folder.
func (s Scratch) Write(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if replace(paths.Real(path), string(s), contentOf(data), func() error { return nil }) == nil {
		return nil
	}
	return Write(path, data) // the scratch folder may be on another disk
}

// A File is the next content of one file of a folder.
type File struct {
	Name string
	// Old is what the file held when it was read, or nil if it was absent.
	Old, Data []byte
}

// ReplaceAll is [Replace] for files that are of use only together, such as a
// manifest and its proof. A reader, or a kill, sees all of them changed or none.
//
// It takes a system that can exchange two folders, as Linux and macOS can on
// most disks. Elsewhere the files are replaced one by one, in order.
func (s Scratch) ReplaceAll(folder string, files []File) error {
	folder = paths.Real(folder)
	next, err := os.MkdirTemp(string(s), "next")
	if err != nil {
		return err
	}
	defer os.RemoveAll(next)

	isStaged := s.stage(folder, next, files) == nil
	for _, f := range files {
		path := filepath.Join(folder, f.Name)
		if err := holds(path, f.Old); err != nil {
			return pathError("write", path, err)
		}
	}
	if isStaged && exchange(next, folder) == nil {
		return nil
	}
	for _, f := range files {
		if err := Write(filepath.Join(folder, f.Name), f.Data); err != nil {
			return err
		}
	}
	return nil
}

// stage makes next what folder is to become. The files that stay are hard links.
func (s Scratch) stage(folder, next string, files []File) error {
	err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, err := filepath.Rel(folder, path)
		if err != nil {
			return err
		}
		return linkAs(filepath.Join(next, name), path, entry)
	})
	if err != nil {
		return err
	}

	for _, f := range files {
		// A link to another of the files stays a link. Any other is written
		// through, which no exchange can do.
		target := paths.Real(filepath.Join(folder, f.Name))
		isTarget := func(other File) bool { return filepath.Join(folder, other.Name) == target }
		switch {
		case isTarget(f):
			err = replace(filepath.Join(next, f.Name), string(s), contentOf(f.Data), func() error { return nil })
		case !slices.ContainsFunc(files, isTarget):
			err = errors.ErrUnsupported
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// linkAs makes at to a second name for the file at from, or an empty folder like the one there.
func linkAs(to, from string, entry fs.DirEntry) error {
	if entry.Type()&fs.ModeSymlink != 0 {
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	}
	if !entry.IsDir() {
		return os.Link(from, to)
	}
	info, err := entry.Info()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	// A web server may read the folder as its owner or its group.
	return errors.Join(copyOwner(to, info), os.Chmod(to, info.Mode()))
}
