// Package source reads the SOURCE argument of a command.
package source

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/tree"
)

// Help describes the argument.
const Help = `SOURCE is a file, - for standard input, an https URL, or a domain.`

// Read tells what kind of SOURCE arg is, and reads its manifest if it is local.
// Otherwise the Name is a URL or a domain. stdin is nil where it cannot be a source.
func Read(ctx context.Context, arg string, stdin io.Reader) (gate.Source, error) {
	info, statErr := os.Stat(arg)
	domain := domainOf(arg)
	switch {
	case arg == "-":
		return readStdin(ctx, stdin)
	case strings.Contains(arg, "://") && domain != "":
		return gate.Source{Name: domain}, nil // an origin stands for its domain
	case origin.HasUser(arg):
		// It is not shown, and so reaches no report.
		return gate.Source{}, problem.BadInput.Errorf("a source's URL has a user name, and such a URL is not fetched")
	case strings.HasPrefix(arg, "https://"):
		return gate.Source{Name: arg}, nil
	case strings.Contains(arg, "://"):
		return gate.Source{}, problem.BadInput.Errorf("%s: only https URLs are fetched", origin.WithoutQuery(arg))
	case statErr == nil && !info.IsDir(), strings.HasSuffix(arg, ".json") && !strings.Contains(arg, "?"):
		read := func(ctx context.Context) (*catalog.Manifest, error) {
			parse := func(data []byte) (*catalog.Manifest, error) { return tree.Parse(ctx, data) }
			return limit.ParseFile(limit.Manifest, arg, parse)
		}
		m, err := read(ctx)
		return gate.Source{Name: arg, Manifest: m, Reload: read, Proof: ProofFile(arg + claims.ProofSuffix)}, err
	case strings.Contains(domain, "."):
		return gate.Source{Name: domain}, nil
	case statErr == nil:
		return gate.Source{}, problem.BadInput.Errorf("%s is a folder", arg).
			WithHint("name the manifest in it, such as .well-known/ard.json")
	}
	return gate.Source{}, problem.BadInput.Errorf("%s is neither a file nor a domain", origin.HideQueries(arg)).
		WithHint("%s", Help)
}

// domainOf returns the domain that arg spells, bare or as an https origin, or "".
func domainOf(arg string) string {
	const scheme = "https://"
	if len(arg) > len(scheme) && strings.EqualFold(arg[:len(scheme)], scheme) {
		arg = arg[len(scheme):]
	}
	domain := origin.Host(strings.TrimSuffix(arg, "/"))
	if !identity.IsDomain(domain) {
		return ""
	}
	return domain
}

// ProofFile returns a reader of the log proof at path.
func ProofFile(path string) func(context.Context) ([]byte, error) {
	return func(context.Context) ([]byte, error) { return limit.Proof.ReadFile(path) }
}

func readStdin(ctx context.Context, stdin io.Reader) (gate.Source, error) {
	if stdin == nil {
		return gate.Source{}, problem.BadInput.Errorf("standard input cannot be a source here")
	}
	var m *catalog.Manifest
	done := make(chan error, 1)
	// Ctrl-C does not end a read, so it is left behind.
	go func() {
		data, err := limit.Manifest.ReadAll(stdin)
		if err == nil {
			m, err = catalog.Parse(data)
		}
		done <- err
	}()
	select {
	case <-ctx.Done():
		return gate.Source{}, ctx.Err()
	case err := <-done:
		if err != nil {
			return gate.Source{}, fmt.Errorf("standard input: %w", err)
		}
	}
	noProof := func(context.Context) ([]byte, error) {
		return nil, problem.Unavailable.Errorf("standard input has no proof beside it").WithHint("name one with --proof")
	}
	return gate.Source{Name: "-", Manifest: m, Proof: noProof}, nil
}
