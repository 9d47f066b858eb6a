package main

import (
	"context"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	sourcearg "github.com/ardsign/ardsign/internal/cli/source"
)

const sourceHelp = sourcearg.Help

// A lintSource is a SOURCE argument. Exactly one of manifest, url and domain is set.
type lintSource struct {
	name, url, domain string
	manifest          *catalog.Manifest
}

func (a *app) readSource(ctx context.Context, arg string) (lintSource, error) {
	src, err := sourcearg.Read(ctx, arg, a.stdin)
	switch {
	case src.Manifest != nil:
		return lintSource{name: src.Name, manifest: src.Manifest}, err
	case strings.Contains(src.Name, "://"):
		return lintSource{url: src.Name}, err
	}
	return lintSource{domain: src.Name}, err
}
