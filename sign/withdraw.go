package sign

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/tree"
)

// WithdrawOptions name a release that must no longer be used.
type WithdrawOptions struct {
	// Entry is an identifier. An empty Version stands for every version.
	Entry, Version string
	// Reason is shown to whoever is refused the entry. Undo needs none.
	Reason string
	// Undo removes the record of a withdrawal. It does not put the entry back.
	Undo bool
	// Signer is the DID or SPIFFE ID that will sign the manifest. Empty is its host.
	Signer string
	// Now dates the record. Nil is [time.Now].
	Now func() time.Time
}

// Withdraw removes an entry, also from an inline nested manifest, and records
// that in the root. The entry need not be listed any more. The record counts
// only under a snapshot, so [Manifest] comes next.
func Withdraw(ctx context.Context, m *catalog.Manifest, o WithdrawOptions) (Result, error) {
	publisher, err := o.check(m)
	if err != nil {
		return Result{}, err
	}
	top, err := openScope(m, publisher)
	if err != nil {
		return Result{}, err
	}
	now := time.Now
	if o.Now != nil {
		now = o.Now
	}
	w := &withdrawer{undo: o.Undo, record: claims.Withdrawal{
		Identifier: o.Entry,
		Version:    o.Version,
		Reason:     o.Reason,
		Time:       now().UTC().Format(time.RFC3339),
	}}

	result, err := render(ctx, top, w)
	if err != nil {
		return Result{}, err
	}
	if result.Changed && !o.Undo && w.removed == 0 {
		w.warnf("this file lists no such entry that can be removed, so check %s for a typing error; "+
			"the withdrawal is recorded all the same", strings.TrimSpace(o.Entry+" "+o.Version))
	}
	result.Notes = w.notes
	result.Signer = identity.DIDPrefix + publisher
	result.Entries = w.removed
	return result, nil
}

// check returns the publisher of the entry.
func (o WithdrawOptions) check(m *catalog.Manifest) (string, error) {
	publisher, err := catalog.Publisher(o.Entry)
	if err != nil {
		return "", problem.BadInput.Errorf("%s: %w", o.Entry, err)
	}
	if o.Undo {
		return publisher, checkWithdrawals(m)
	}
	if strings.TrimSpace(o.Reason) == "" {
		return "", problem.BadInput.Errorf("a withdrawal needs a reason").
			WithHint("tell consumers why with %s TEXT", option.Reason)
	}
	for _, signer := range []string{o.Signer, m.Host()} {
		domain := identity.Domain(signer)
		if domain != "" && domain != publisher {
			return "", problem.Refused.Errorf("%s: only %s can withdraw it, and this manifest is of %s",
				o.Entry, publisher, domain).WithHint("to stop listing another publisher's entry, delete it from the file")
		}
	}
	return publisher, checkWithdrawals(m)
}

// checkWithdrawals refuses a root in which a record could only be written over something else.
func checkWithdrawals(m *catalog.Manifest) error {
	if err := wantObject("/extensions", jsondoc.Value(m.Extensions())); err != nil {
		return err
	}
	return wantArray("/extensions/"+claims.WithdrawnExtension, claims.RootExtension(m, claims.WithdrawnExtension))
}

// A withdrawer is one call of [Withdraw].
type withdrawer struct {
	notes
	record  claims.Withdrawal
	undo    bool
	removed int
}

func (w *withdrawer) editEntries(_ context.Context, entries []*catalog.Entry, values []jsondoc.Value) error {
	for i, e := range entries {
		if !w.undo && w.record.Covers(e.Identifier(), e.Version()) {
			values[i] = jsondoc.Absent
			w.removed++
		}
	}
	return nil
}

func (w *withdrawer) editShell(doc *tree.Document, shell jsondoc.Value, entries entryList) (jsondoc.Value, error) {
	edited := shell
	if doc.Link == nil {
		edit := w.add
		if w.undo {
			edit = w.remove
		}
		var err error
		edited, err = edit(shell)
		if err != nil {
			return "", err
		}
	}
	if edited == shell && !entries.changed {
		return shell, nil
	}
	if doc.Link == nil {
		return edited.Without("signature"), nil // with no warning: to sign again is part of every withdrawal
	}
	return dropSnapshot(doc, edited, &w.notes), nil
}

// add records the withdrawal. One that is there already keeps its time.
func (w *withdrawer) add(shell jsondoc.Value) (jsondoc.Value, error) {
	record := jsondoc.Absent.
		SetText("identifier", w.record.Identifier).
		SetText("version", w.record.Version).
		SetText("reason", w.record.Reason).
		SetText("time", w.record.Time)
	records := withdrawalsIn(shell)
	i := slices.IndexFunc(records, func(old jsondoc.Value) bool { return sameRelease(old, record) })
	if i >= 0 {
		records[i] = records[i].SetText("reason", w.record.Reason)
	} else {
		records = append(records, record)
	}
	restored := slices.DeleteFunc(claims.Restored(shell), func(old jsondoc.Value) bool { return sameRelease(old, record) })
	return putWithdrawals(claims.WithRestored(shell, restored), records), nil
}

// remove undoes the withdrawal of one version, or all those of the identifier.
func (w *withdrawer) remove(shell jsondoc.Value) (jsondoc.Value, error) {
	var kept, undone []jsondoc.Value
	for _, record := range withdrawalsIn(shell) {
		identifier, version := record.Get("identifier").Text(), record.Get("version").Text()
		switch {
		case w.record.Covers(identifier, version):
			undone = append(undone, record)
		case identifier == w.record.Identifier && version == "":
			return "", problem.Refused.Errorf("every version of %s is withdrawn, so one cannot be restored alone", identifier).
				WithHint("undo it without %s, then withdraw the versions that must stay withdrawn",
					option.Version)
		default:
			kept = append(kept, record)
		}
	}
	if len(undone) == 0 {
		return "", problem.Refused.Errorf("there is no withdrawal of %s to undo",
			strings.TrimSpace(w.record.Identifier+" "+w.record.Version)).
			WithHint("if a build wrote this file afresh, sign it first, which carries the deployed withdrawals over")
	}
	w.notef("the entry is not put back; list it again if it is to be found")

	// Without this, the record would come back from the last release.
	shell = claims.WithRestored(shell, append(claims.Restored(shell), undone...))
	return putWithdrawals(shell, kept), nil
}

// withdrawalsIn returns a root's records as they are written, with any members that they have.
func withdrawalsIn(root jsondoc.Value) []jsondoc.Value {
	return slices.Collect(root.Get("extensions", claims.WithdrawnExtension).Elements())
}

func putWithdrawals(root jsondoc.Value, records []jsondoc.Value) jsondoc.Value {
	extensions := root.Get("extensions")
	edited := putList(extensions, claims.WithdrawnExtension, records)
	if edited == extensions {
		return root
	}
	return root.Set("extensions", edited.OrAbsent())
}

func sameRelease(a, b jsondoc.Value) bool { return sameBy(a, b, "version", "identifier") }
