// Package paths tells where a file really lies, whatever links lead to it.
package paths

import (
	"iter"
	"os"
	"path/filepath"
	"strings"
)

// Real returns the absolute name of path, with the links followed in as much of it as exists.
func Real(path string) string {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		path = filepath.Clean(path)
		if parent := filepath.Dir(path); parent != path {
			return filepath.Join(Real(parent), filepath.Base(path))
		}
		return path
	}
	if filepath.IsAbs(target) {
		return target
	}
	// A shell names the working directory by its link, whose parent is another folder.
	if workDir, err := os.Getwd(); err == nil && strings.HasPrefix(target, "..") {
		return filepath.Join(Real(workDir), target)
	}
	if absolute, err := filepath.Abs(target); err == nil {
		return Real(absolute)
	}
	return target
}

// Within reports whether path is dir or lies below it, by its own name or where
// its links lead. Neither need exist.
func Within(path, dir string) bool {
	dir = Real(dir)
	dirInfo, _ := os.Stat(dir)
	asNamed := filepath.Join(Real(filepath.Dir(path)), filepath.Base(path))
	for _, start := range []string{Real(path), asNamed} {
		for p, below := start, ""; p != below; p, below = filepath.Dir(p), p {
			// Some disks ignore case, so two names may be one folder.
			info, _ := os.Stat(p)
			if p == dir || os.SameFile(info, dirInfo) {
				return true
			}
		}
	}
	return false
}

// Above yields the folders that really hold path, the nearest first.
func Above(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		dir := filepath.Dir(Real(path))
		for yield(dir) && dir != filepath.Dir(dir) {
			dir = filepath.Dir(dir)
		}
	}
}
