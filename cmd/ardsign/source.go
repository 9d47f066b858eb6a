package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
)

const sourceHelp = `SOURCE is a file, - for standard input, an https URL, or a domain.`

// A source is a SOURCE argument. Exactly one of manifest, url and domain is set.
type source struct {
	name     string
	manifest *catalog.Manifest
	file     bool // manifest came from the file called name
	url      string
	domain   string
}

// readSource tells what kind of SOURCE arg is, and reads it if it is local.
func (a *app) readSource(ctx context.Context, arg string) (s source, err error) {
	s.name = arg
	info, statErr := os.Stat(arg)
	domain := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(arg), "/"), ".")
	switch {
	case arg == "-":
		data, err := a.readStdin(ctx)
		if err != nil {
			return s, fmt.Errorf("standard input: %w", err)
		}
		s.manifest, err = parseManifest("standard input", data)
		return s, err
	case strings.HasPrefix(domain, "https://") && identity.Domain(domain) != "":
		s.domain = identity.Domain(domain) // an origin stands for its domain
	case strings.HasPrefix(arg, "https://"):
		s.url = arg
	case strings.Contains(arg, "://"):
		return s, problem.BadInput.Errorf("%s: only https URLs are fetched", arg)
	case statErr == nil && !info.IsDir(), strings.HasSuffix(arg, ".json"):
		s.file = true
		s.manifest, err = readManifest(arg)
	case identity.IsDomain(domain) && strings.Contains(domain, "."):
		s.domain = domain
	case statErr == nil:
		return s, problem.BadInput.Errorf("%s is a folder", arg).WithHint("name the manifest in it, such as .well-known/ard.json")
	default:
		return s, problem.BadInput.Errorf("%s is neither a file nor a domain", arg).WithHint("%s", sourceHelp)
	}
	return s, err
}

// readStdin gives up on Ctrl-C, which does not end a read.
func (a *app) readStdin(ctx context.Context) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = limit.Manifest.ReadAll(a.stdin)
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
