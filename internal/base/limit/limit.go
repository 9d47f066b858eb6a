// Package limit names every bound on input, so that a refusal can say which
// one it met. docs/limits.md lists them for users.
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

// The bounds on bytes.
var (
	Manifest    = Size{"manifest size", 64 << 20}
	Artifact    = Size{"artifact size", 256 << 20}
	Attestation = Size{"attestation size", 256 << 20}
	Inline      = Size{"inline attestation size", 64 << 10}
	Retained    = Size{"retained bytes", 256 << 20}
	DIDDocument = Size{"DID document size", 1 << 20}
	Bundle      = Size{"bundle size", 1 << 20}
	Proof       = Size{"proof size", 1 << 20}
	Policy      = Size{"policy size", 1 << 20}
	Key         = Size{"key size", 1 << 20}
	Page        = Size{"page size", 8 << 20}
	SearchPage  = Size{"search page size", 8 << 20}
	Lock        = Size{"lock file size", 64 << 20}
	LockCopy    = Size{"lock file copy size", 64 << 10}
	CELMember   = Size{"CEL member size", 1 << 20}
	State       = Size{"state file size", 256 << 20}
	LogArtifact = Size{"logged artifact size", 1 << 20}
	LogBlob     = Size{"log blob size", 64 << 20}
	LogRequest  = Size{"log request size", 16 << 20}
	LogURL      = Size{"logged URL size", 2 << 10}
	LogTile     = Size{"log tile size", 256 * (2 + 65535)}
)

// A Count bounds a number of things.
type Count struct {
	Name string
	Max  int
}

// The bounds on things.
var (
	Depth          = Count{"JSON depth", 128}
	Entries        = Count{"entries per manifest", 200_000}
	TrustManifests = Count{"trust manifests per entry", 32}
	Attestations   = Count{"attestations per trust manifest", 64}
	Claims         = Count{"trust manifests and attestations per manifest", 400_000}
	Members        = Count{"members per trust manifest", 256}
	Signers        = Count{"signers per manifest", 500}
	NestingDepth   = Count{"nesting depth", 4}
	Nested         = Count{"nested manifests", 100}
	PolicyValues   = Count{"YAML values and aliases", 200_000}
	CELCost        = Count{"CEL cost", 100_000}
	Redirects      = Count{"redirects", 3}
	Referrals      = Count{"referrals", 5}
	Candidates     = Count{"addresses per discovery route", 8}
	Findings       = Count{"lint findings", 100_000}
	Retries        = Count{"retries", 3}
	SearchPages    = Count{"search pages", 50}
	SearchResults  = Count{"results per search page", 1000}
	DiffChanges    = Count{"changes per diff", 1000}
	ReleaseChanges = Count{"changed members per release", 10_000}
	LogPolicyItems = Count{"logs, witnesses and groups per log policy", 256}
)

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
func (s Size) ReadAll(r io.Reader) ([]byte, error) { return s.read(r, 0) }

// ReadFile reads a file within the limit. Its errors name the file.
func (s Size) ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	data, err := s.read(f, info.Size())
	if Is(err) {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return data, err
}

func (s Size) read(r io.Reader, expected int64) ([]byte, error) {
	if expected > s.Max {
		return nil, s.Exceeded()
	}
	buf := bytes.NewBuffer(make([]byte, 0, expected+bytes.MinRead))
	if _, err := s.Copy(buf, r); err != nil {
		return nil, err
	}
	return buf.Bytes(), nil
}

// ParseFile reads a file within a limit, and parses it. Its errors name the file.
func ParseFile[T any](bound Size, path string, parse func([]byte) (T, error)) (T, error) {
	var none T
	data, err := bound.ReadFile(path)
	if err != nil {
		return none, err
	}
	parsed, err := parse(data)
	if err != nil {
		return none, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}
