package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/sign"
)

// An Editor returns a manifest with a change made to it.
type Editor func(*catalog.Manifest) (sign.Result, error)

// EditFile edits the manifest at path, and writes it back unless it has changed meanwhile.
func EditFile(path string, edit Editor) (sign.Result, error) {
	data, err := limit.Manifest.ReadFile(path)
	if err != nil {
		return sign.Result{}, err
	}
	m, err := catalog.Parse(data)
	if err != nil {
		return sign.Result{}, InFile(path, err)
	}
	result, err := edit(m)
	if err != nil || !result.Changed {
		return result, InFile(path, err)
	}
	if err := leak.Check(path, result.Text); err != nil {
		return sign.Result{}, err
	}
	return result, atomicfile.Replace(path, data, result.Text)
}

// InFile names the file in an error about its content, or in each that was joined.
func InFile(path string, err error) error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return fmt.Errorf("%s: %w", path, err)
	}
	var errs []error
	for _, err := range joined.Unwrap() {
		errs = append(errs, InFile(path, err))
	}
	return errors.Join(errs...)
}

// Record runs an edit of the site's manifest or DID document under the project's
// lock, and has the claims file follow it: its keys, and other parties' trust manifests.
func (p *Project) Record(ctx context.Context, network Network, edit func() error) ([]sign.Note, error) {
	result, err := p.edit(ctx, network, func(w *workspace) error {
		keysBefore, _ := w.siteKeys() // the edit says what is wrong with a file that it needs
		before, _ := w.readSource()
		if err := edit(); err != nil {
			return err
		}
		keys, _ := w.siteKeys()
		w.followKeys(keysBefore, keys)

		after, _ := w.readSource()
		if after.manifest != nil && !bytes.Equal(before.data, after.data) {
			w.dropContributions(before.manifest, after.manifest)
			w.recordContributions(after.manifest, w.signersOf(before.manifest, after.manifest, w.history.last))
		}
		return nil
	})
	return result.Notes, err
}
