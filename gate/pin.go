package gate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/policy"
)

// PinOptions say what [Pin] approves, and where it records that.
type PinOptions struct {
	policy.PinOptions
	// Path is the lock file, which is made if it does not exist. It is required.
	Path string
	// Check leaves the file, and [Options.State], as they are. The result says what would change.
	Check bool

	// Entries and Cards, if either is set, narrow the choice to the entries with
	// these identifiers, and to MCP and A2A cards. A domain's entries that bear
	// another publisher's name are approved only if they are in Entries.
	Entries []string
	Cards   bool

	// AllSources says that the lock is to hold no other source than those given. What
	// it approved from any other is then no longer listed, and Prune drops that.
	AllSources bool

	// Pin asks each MCP server whose very entry it approves for its tools, and warns if it
	// cannot. A check compares each list that the lock holds, and fails if it cannot.
	// Tools has signed servers asked too, and makes every failure to ask an error.
	Tools bool
	// Credentials holds the ways to a client that bears a secret to an endpoint. A key is
	// an identifier, an origin, or "" for a call that names one vendor with one origin.
	// But for an origin's, a secret goes only under its entry's publisher's domain, or to
	// an origin that the lock approved for the entry before this call.
	Credentials map[string]func(endpoint string) *http.Client
	// Origins names, by identifier, the only origins that get an entry's secret.
	Origins map[string][]string
	// WrapClient, if set, may add to the client for each server, such as the OAuth
	// tokens that were issued for its endpoint.
	WrapClient func(identifier, endpoint string, client *http.Client) *http.Client
}

// A PinResult says what [Pin] changed or, with [PinOptions.Check], would change.
type PinResult struct {
	// Sources are in the order given, and the dropped ones last.
	Sources  []PinnedSource
	Warnings []string

	// uncompared says why a check could not read a candidate's tools.
	uncompared map[*lock.Candidate]error
}

// A PinnedSource is the result for one source. If its Err is set, nothing of it was approved.
type PinnedSource struct {
	Name string
	policy.Changes
	// Skipped lists the entries that this source cannot speak for.
	Skipped []SkippedEntry
	// Unread says why some of its manifests were not read. Nothing of it is then pruned.
	Unread []error
	// Dropped says that only the lock still has this source: see [PinOptions.AllSources].
	Dropped bool
}

// A SkippedEntry is listed by a source, and was not approved.
type SkippedEntry struct {
	Identifier string `json:"identifier"`
	Message    string `json:"message"`
}

// Pin approves what sources list now, and records it in a lock file. It makes
// the checks of opts, apart from Policy and Lock, which it does not use.
//
// Each source is approved whole or not at all, and one that fails does not stop
// the rest: see [PinnedSource]. Pin itself fails if no source can be read, and
// then, as with any of its errors, the file is as it was.
//
// Several processes may pin to one file at once, and an edit that is made while
// Pin waits for the network is kept.
func Pin(ctx context.Context, opts Options, pin PinOptions, sources ...Source) (*PinResult, error) {
	if pin.Path == "" {
		return nil, errors.New("pinning needs the path of a lock file")
	}
	// A damaged file should not cost a wait for every source first.
	old, err := lock.Read(pin.Path)
	if err != nil {
		return nil, err
	}
	result := &PinResult{uncompared: map[*lock.Candidate]error{}}
	listings, err := newPicker(pin, old).gather(ctx, opts, sources, result)
	if err != nil {
		return nil, err
	}
	reader := &toolReader{PinOptions: pin, lock: old, client: opts.Verify.HTTPClient, result: result}
	if err := reader.read(ctx, sources, listings); err != nil {
		return nil, err
	}
	if pin.AllSources {
		for _, dropped := range old.Dropped(listings) {
			listings = append(listings, dropped)
			result.Sources = append(result.Sources, PinnedSource{Name: dropped.Source, Dropped: true})
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	propose := func(old *lock.Lock) (*lock.Lock, error) { return result.propose(old, pin, listings) }
	if pin.Check {
		_, err = propose(old)
	} else {
		err = lock.Edit(ctx, pin.Path, old, propose)
	}
	if err != nil {
		return nil, err
	}
	return result, nil
}

// propose returns the lock that follows old, and gives each source its changes.
func (r *PinResult) propose(old *lock.Lock, pin PinOptions, listings []lock.Listing) (*lock.Lock, error) {
	// With a choice of entries, it is no difference that another entry is gone.
	isBesideChoice := func(e lock.EntryChange) bool {
		isNarrowed := len(pin.Entries) > 0 && !pin.Cards
		return isNarrowed && e.Kind == lock.Unlisted && !slices.Contains(pin.Entries, e.Identifier)
	}

	next, allChanges := lock.Propose(old, pin.PinOptions, listings...)
	found := map[string]bool{}
	for i, changes := range allChanges {
		source := &r.Sources[i]
		if source.Err != nil {
			continue // the source has no manifest
		}
		r.addUncompared(&changes, listings[i])
		source.Changes = changes
		source.Entries = slices.DeleteFunc(source.Entries, isBesideChoice)
		for _, e := range source.Entries {
			found[e.Identifier] = found[e.Identifier] || e.Kind != lock.Unapproved
		}
	}

	for _, identifier := range pin.Entries {
		if !found[identifier] {
			if err := r.reportMissing(identifier); err != nil {
				return nil, err
			}
		}
	}
	return next, nil
}

// reportMissing fails for an entry that was asked for and not found, unless a source that is down may have it.
func (r *PinResult) reportMissing(identifier string) error {
	var unread error
	for _, s := range r.Sources {
		if s.Err != nil && len(s.Entries) == 0 {
			r.Warnings = append(r.Warnings, "no source that could be read lists "+identifier)
			return nil
		}
		if len(s.Unread) > 0 {
			unread = s.Unread[0]
		}
	}
	if unread != nil {
		return fmt.Errorf("there is no entry %s to pin, but it may lie in what was not read: %w", identifier, unread)
	}
	return problem.BadInput.Errorf("there is no entry %s to pin", identifier).
		WithHint("ardsign verify lists the entries; for a nested manifest, pin those in it")
}
