package publish

import (
	"context"
	"maps"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
)

var loggedFolder = lazy.Regexp(`^` + logFolder + `(/\d+)?/(blob|tile)$`)

// checkSecrets refuses a secret in anything that the release would log or deploy.
func (r *releaser) checkSecrets(ctx context.Context, m *catalog.Manifest) error {
	if err := CheckSecrets(m, r.ManifestPath(), r.Domain, r.Site); err != nil {
		return err
	}
	if err := leak.Check(r.wellKnown(didName), r.did); err != nil {
		return err
	}
	for name, data := range r.missing {
		if err := leak.Check(r.inSite(name), data); err != nil {
			return err
		}
	}

	// A log only grows, so what is in it could never be taken out to let a release go on.
	skip := func(name string) bool {
		return loggedFolder().MatchString(name) || slices.Contains(r.claims.SampleKeys, name)
	}
	if err := leak.CheckFolder(ctx, r.Site, skip); err != nil {
		return problem.KindOf(err).Errorf("%w", err).
			WithHint("%s; if it is a sample that is meant to be public, list its path under sampleKeys in %s",
				problem.HintOf(err), claimsfile.Name)
	}
	return nil
}

// CheckSecrets refuses a secret in the manifest at path, or in a file that it links to
// in the folder that serves domain. That folder may be "".
func CheckSecrets(m *catalog.Manifest, path, domain, folder string) error {
	if err := leak.Check(path, []byte(m.Text())); err != nil || folder == "" {
		return err
	}
	p := &Project{Domain: domain, Site: folder}
	for _, address := range slices.Sorted(maps.Keys(linkedURLs(m))) {
		name, isOwn := p.pathOf(address)
		if !isOwn {
			continue
		}
		data, _ := limit.Artifact.ReadFile(p.inSite(name)) // what the folder lacks is not published from it
		if err := leak.Check(p.inSite(name), data); err != nil {
			return err
		}
	}
	return nil
}
