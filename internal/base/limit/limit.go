// Package limit names every bound on input, so that a refusal can say which
// one it met. values.go has them all, and docs/limits.md those that users are likely to meet.
//
// A body is measured after decompression. The bounds on a manifest hold for each source, and for each publisher of a
// search. A manifest and those nested in it share the bounds on entries, claims and signers, and publishers are
// counted as signers before contributors.
package limit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
)

// A Size bounds a number of bytes.
type Size struct {
	Name string
	Max  int64
}

// A Count bounds a number of things.
type Count struct {
	Name string
	Max  int
}

type exceeded struct{ name, max string }

func (e *exceeded) Error() string { return fmt.Sprintf("over the %s limit of %s", e.name, e.max) }

// Is reports whether err says that a limit was exceeded.
func Is(err error) bool {
	_, ok := errors.AsType[*exceeded](err)
	return ok
}

// Met reports whether err says that s was exceeded.
func (s Size) Met(err error) bool {
	e, ok := errors.AsType[*exceeded](err)
	return ok && e.name == s.Name
}

// Met reports whether err says that c was exceeded.
func (c Count) Met(err error) bool { return Size{Name: c.Name}.Met(err) }

// Check returns the error for n things if that is past c, and else nil.
func (c Count) Check(n int64) error {
	if n > int64(c.Max) {
		return c.Exceeded()
	}
	return nil
}

// Check returns the error for n bytes if that is past s, and else nil.
func (s Size) Check(n int64) error {
	if n > s.Max {
		return s.Exceeded()
	}
	return nil
}

// Exceeded returns the error for input past c.
func (c Count) Exceeded() error { return &exceeded{c.Name, fmt.Sprint(c.Max)} }

// Exceeded returns the error for input past s.
func (s Size) Exceeded() error {
	switch {
	case s.Max > 0 && s.Max%(1<<20) == 0:
		return &exceeded{s.Name, fmt.Sprintf("%d MiB", s.Max>>20)}
	case s.Max > 0 && s.Max%(1<<10) == 0:
		return &exceeded{s.Name, fmt.Sprintf("%d KiB", s.Max>>10)}
	}
	return &exceeded{s.Name, fmt.Sprintf("%d bytes", s.Max)}
}

// Copy copies r to w, and stops one byte past the limit.
func (s Size) Copy(w io.Writer, r io.Reader) (int64, error) {
	n, err := io.Copy(w, io.LimitReader(r, s.Max+1))
	if err == nil && n > s.Max {
		err = s.Exceeded()
	}
	return n, err
}

// ReadAll reads r to its end, within the limit.
func (s Size) ReadAll(r io.Reader) ([]byte, error) {
	var expected int64
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil {
			expected = info.Size()
		}
	}
	if err := s.Check(expected); err != nil {
		return nil, err
	}
	buf := bytes.NewBuffer(make([]byte, 0, expected+bytes.MinRead))
	if _, err := s.Copy(buf, r); err != nil {
		return nil, err
	}
	return buf.Bytes(), nil
}

// ReadFile reads a file within the limit. Its errors name the file.
func (s Size) ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := s.ReadAll(f)
	if Is(err) {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return data, err
}

// ParseFile reads a file within a limit, and parses it. Its errors name the file.
func ParseFile[T any](bound Size, path string, parse func([]byte) (T, error)) (T, error) {
	return ParseFileIn(nil, bound, path, parse)
}

// Files stands in for the file system, for a run that records what it reads or replays that.
type Files interface {
	ReadFile(bound Size, path string) ([]byte, error)
}

// ReadFileIn is [Size.ReadFile] from files, unless that is nil.
func (s Size) ReadFileIn(files Files, path string) ([]byte, error) {
	if files == nil {
		return s.ReadFile(path)
	}
	return files.ReadFile(s, path)
}

// ParseFileIn is [ParseFile] from files, unless that is nil.
func ParseFileIn[T any](files Files, bound Size, path string, parse func([]byte) (T, error)) (T, error) {
	var none T
	data, err := bound.ReadFileIn(files, path)
	if err != nil {
		return none, err
	}
	parsed, err := parse(data)
	if err != nil {
		return none, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}
