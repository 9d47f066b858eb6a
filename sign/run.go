package sign

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
)

const (
	defaultLife = 90 * 24 * time.Hour
	// remoteCalls bounds the calls under way to a key that is held elsewhere.
	remoteCalls = 8
)

var allFormats = []catalog.Format{catalog.AICatalog, catalog.ARD, catalog.Snapshot}

// A run is one call of [Manifest].
type run struct {
	Options
	notes
	signer *signer
	pins   pinner
	chosen map[*catalog.Entry]bool
	// leavesOld says that a contributor does not renew what it signed for another release.
	leavesOld bool
	done      atomic.Int64
}

func newRun(ctx context.Context, o Options) (*run, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	o.Expires = cmp.Or(o.Expires, defaultLife)
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Resolver == nil {
		o.Resolver = &didweb.Resolver{HTTPClient: o.HTTPClient}
	}
	if len(o.Formats) == 0 {
		o.Formats = allFormats
	}
	if o.Contributor {
		// A contributor vouches for a release, and not for the publisher's text.
		o.Formats = []catalog.Format{catalog.AICatalog}
		o.ReleaseOnly = true
	}

	r := &run{Options: o, pins: pinner{client: o.HTTPClient}, chosen: map[*catalog.Entry]bool{}}
	var err error
	r.signer, err = newSigner(ctx, o, &r.notes)
	return r, err
}

func (o Options) check() error {
	for _, f := range o.Formats {
		if !slices.Contains(allFormats, f) {
			return problem.BadInput.Errorf("%q is not a format that can be written", f).
				WithHint("choose from ai-catalog, ard and snapshot")
		}
		if o.Contributor && f != catalog.AICatalog {
			return problem.BadInput.Errorf("a contributor signs in ai-catalog only, not in %s", f).
				WithHint("leave out %s", option.Formats)
		}
	}
	for _, id := range o.SPIFFEIDs {
		if !identity.IsSPIFFEPattern(id) {
			return problem.BadInput.Errorf("%q is not a SPIFFE ID with a path", id).
				WithHint("write spiffe://DOMAIN/PATH, which may end in /*")
		}
	}
	switch {
	case o.Expires != 0 && o.Expires < time.Second:
		return problem.BadInput.Errorf("a signature must last a second or more, not %v", o.Expires)
	case o.URL != "" && !origin.IsHTTPS(o.URL):
		return problem.BadInput.Errorf("the manifest's URL %q is not an https URL", o.URL).
			WithHint("write it as https://DOMAIN/.well-known/ard.json")
	case o.Contributor && (len(o.Unpinned) > 0 || o.URL != ""):
		return problem.BadInput.Errorf("only the publisher can unpin an entry or name the manifest's URL").
			WithHint("leave out %s and %s", option.Unpinned, option.URL)
	case o.Contributor && o.Previous != nil:
		return problem.BadInput.Errorf("only the publisher can continue a release").
			WithHint("leave out %s", option.Previous)
	case !o.Contributor && len(o.Entries) > 0:
		return problem.BadInput.Errorf("a publisher signs all of its entries").
			WithHint("%s goes with %s", option.Entries, option.Contributor)
	}
	return nil
}

func (r *run) writes(f catalog.Format) bool { return slices.Contains(r.Formats, f) }

func (r *run) signsEntries() bool { return r.writes(catalog.AICatalog) || r.writes(catalog.ARD) }

func (r *run) sign(ctx context.Context, m *catalog.Manifest) (Result, error) {
	owner := r.signer.domain
	if r.Contributor {
		owner = "" // it pins nothing anew, not even a nested manifest of its own
	}
	top, err := openScope(m, owner)
	if err != nil {
		return Result{}, err
	}
	if !r.signsEntries() {
		// A new snapshot in a nested manifest would break its entry's signatures.
		for _, e := range top.Listed {
			e.Nested = nil
		}
	}
	if err := r.choose(top); err != nil {
		return Result{}, err
	}

	// A wrong host is found before anything is fetched or signed.
	if r.writes(catalog.Snapshot) {
		if _, err := r.describe(top, shellOf(top)); err != nil {
			return Result{}, err
		}
	}

	result, err := render(ctx, top, r)
	if err != nil {
		return Result{}, err
	}
	result.Notes = r.notes
	result.Signer = r.signer.id
	result.Entries = len(r.chosen)
	result.Made = int(r.signer.made.Load())
	result.Kept = int(r.signer.kept.Load())
	return result, nil
}

// editEntries pins all that is chosen before it signs any of it, so that one
// error lists every fault and a refusal costs no use of the key.
func (r *run) editEntries(ctx context.Context, entries []*catalog.Entry, values []jsondoc.Value) error {
	if !r.signsEntries() {
		return nil
	}
	drafts, err := r.prepareAll(ctx, entries, values)
	if err != nil {
		return err
	}

	workers := parallel.CPU()
	if _, inMemory := r.Key.(*ecdsa.PrivateKey); !inMemory {
		workers = remoteCalls
	}
	remarks := make([]notes, len(drafts))
	err = parallel.Try(ctx, len(drafts), workers, func(i int) error {
		if drafts[i] == nil {
			return nil
		}
		signed, err := drafts[i].seal()
		if err != nil {
			return fmt.Errorf("%s: %w", entries[i].Identifier(), err)
		}
		values[i] = signed
		remarks[i] = drafts[i].notes
		drafts[i] = nil // a large manifest's drafts are most of the memory in use
		if r.Progress != nil {
			r.Progress(int(r.done.Add(1)), len(r.chosen))
		}
		return nil
	})
	for i, e := range entries {
		r.addAbout(e, remarks[i])
	}
	return err
}

// prepareAll returns a draft for each chosen entry, and nil for the others.
func (r *run) prepareAll(ctx context.Context, entries []*catalog.Entry, values []jsondoc.Value) ([]*draft, error) {
	drafts := make([]*draft, len(entries))
	faults := make([]error, len(entries))
	err := parallel.Try(ctx, len(entries), parallel.Network, func(i int) error {
		e := entries[i]
		if !r.chosen[e] {
			return nil
		}
		drafts[i] = &draft{run: r, entry: e, json: values[i]}
		if err := drafts[i].prepare(ctx); err != nil {
			faults[i] = fmt.Errorf("%s: %w", e.Identifier(), err)
		}
		return nil
	})
	return drafts, cmp.Or(err, errors.Join(faults...))
}
