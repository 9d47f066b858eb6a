package tree

import (
	"context"

	"github.com/ardsign/ardsign/catalog"
)

type knownKey struct{}

// Knowing returns a context under which [Parse] does not parse some manifests again.
func Knowing(ctx context.Context, manifests []*catalog.Manifest) context.Context {
	return context.WithValue(ctx, knownKey{}, manifests)
}

// Parse is [catalog.Parse], but returns the manifest that ctx knows if data is its very text.
func Parse(ctx context.Context, data []byte) (*catalog.Manifest, error) {
	known, _ := ctx.Value(knownKey{}).([]*catalog.Manifest)
	for _, m := range known {
		if m.Text() == string(data) {
			return m, nil
		}
	}
	return catalog.Parse(data)
}
