package publish

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/sign"
)

// Withdraw records a withdrawal in the claims file, or that it is undone. unlogged
// is the user's word that a release exists which the project has no trace of.
func (p *Project) Withdraw(
	ctx context.Context, network Network, o sign.WithdrawOptions, unlogged bool,
) (sign.Result, error) {
	o.Signer = p.DID()
	removed := 0
	result, err := p.edit(ctx, network, func(w *workspace) error {
		if o.Undo { // of what may be in the deployed log alone
			if err := w.askLive(ctx); err != nil {
				return err
			}
		}
		_, source, err := w.current(ctx)
		if err != nil {
			return err
		}
		before, err := w.withWithdrawals(source)
		if err != nil {
			return err
		}
		edited, err := sign.Withdraw(ctx, before, o)
		if err != nil {
			return err
		}
		removed = edited.Entries
		if o.Undo {
			w.restore(before, o)
			return nil
		}
		return w.withdraw(ctx, source, o, unlogged)
	})
	result.Entries = removed
	return result, err
}

func (w *workspace) withdraw(ctx context.Context, source *catalog.Manifest, o sign.WithdrawOptions, force bool) error {
	record := claimsfile.Withdrawal{Version: o.Version, Reason: o.Reason, Time: o.Now().UTC().Format(time.RFC3339)}
	withdrawal := claims.Withdrawal{Identifier: o.Entry, Version: o.Version}
	isUnknown := w.checkExisted(ctx, source, withdrawal) != nil
	record.Unlogged = isUnknown && force
	if isUnknown && !force {
		if err := w.askLive(ctx); err != nil {
			return err
		}
		if err := w.checkExisted(ctx, source, withdrawal); err != nil {
			return err
		}
	}

	section := w.claims.Section(o.Entry)
	isSameVersion := func(old claimsfile.Withdrawal) bool { return old.Version == o.Version }
	section.Restored = slices.DeleteFunc(section.Restored, isSameVersion)
	if old := section.Withdrawal(o.Version); old != nil {
		old.Reason = o.Reason
	} else {
		section.Withdrawn = append(section.Withdrawn, record)
	}
	return nil
}

func (w *workspace) restore(before *catalog.Manifest, o sign.WithdrawOptions) {
	undo := claims.Withdrawal{Identifier: o.Entry, Version: o.Version}
	section := w.claims.Section(o.Entry)
	section.Withdrawn = slices.DeleteFunc(section.Withdrawn, func(record claimsfile.Withdrawal) bool {
		return undo.Covers(o.Entry, record.Version)
	})
	for _, record := range append(claims.Withdrawals(before), w.history.withdrawals()...) {
		restored := claimsfile.Withdrawal{Version: record.Version, Time: record.Time}
		if undo.Covers(record.Identifier, record.Version) && !slices.Contains(section.Restored, restored) {
			section.Restored = append(section.Restored, restored)
		}
	}
	w.notef("the entry is released again only if %s lists it", w.ManifestPath())
}

// checkExisted refuses a withdrawal of what neither the source nor any release has
// listed. It is a typing error, which would leave the release that was meant in force.
func (w *workspace) checkExisted(ctx context.Context, source *catalog.Manifest, withdrawal claims.Withdrawal) error {
	var versions []string
	lists := func(m *catalog.Manifest) bool {
		for e := range tree.Inline(m).All() {
			if withdrawal.Covers(e.Identifier(), e.Version()) {
				return true
			}
			if e.Identifier() == withdrawal.Identifier && !slices.Contains(versions, e.Version()) {
				versions = append(versions, e.Version())
			}
		}
		return slices.ContainsFunc(claims.Withdrawals(m), func(other claims.Withdrawal) bool {
			return other.Identifier == withdrawal.Identifier && other.Version == withdrawal.Version
		})
	}
	if lists(source) {
		return nil
	}
	found, err := w.history.find(ctx, lists)
	if found >= 0 || err != nil {
		return err
	}

	known := "its entries are " + strings.Join(slices.Sorted(maps.Keys(w.ownEntries(source))), ", ")
	if len(versions) > 0 {
		known = "its versions are " + strings.Join(versions, ", ")
	}
	return problem.Refused.Errorf("%s has never released %s; %s", w.Domain,
		strings.TrimSpace(withdrawal.Identifier+" "+withdrawal.Version), text.Shorten(known, 500)).
		WithHint("correct the name; if the log does not show that release, record it with ardsign withdraw --force")
}

// checkWithdrawals applies [workspace.checkExisted] to each new withdrawal, since a person may have written it.
func (w *workspace) checkWithdrawals(ctx context.Context, source *catalog.Manifest) error {
	for _, identifier := range w.claims.Identifiers() {
		for _, record := range w.claims.Of(identifier).Withdrawn {
			if record.Unlogged {
				continue
			}
			withdrawal := claims.Withdrawal{Identifier: identifier, Version: record.Version}
			if err := w.checkExisted(ctx, source, withdrawal); err != nil {
				return InFile(w.ClaimsPath(), err)
			}
		}
	}
	return nil
}

// withWithdrawals returns m with every withdrawal in force: the last release's and
// its own unless they are undone, and those of the claims file.
func (w *workspace) withWithdrawals(m *catalog.Manifest) (*catalog.Manifest, error) {
	root := jsondoc.Of(m)
	extensions := root.Get("extensions")
	listed := extensions.Get(claims.WithdrawnExtension)
	if extensions != "" && !extensions.IsObject() || listed != "" && !listed.IsArray() {
		return nil, problem.BadInput.Errorf("/extensions must be an object, and its %s an array", claims.WithdrawnExtension)
	}

	var records, undone []jsondoc.Value
	find := func(identifier, version string) int {
		return slices.IndexFunc(records, func(v jsondoc.Value) bool {
			return v.Get("identifier").Text() == identifier && v.Get("version").Text() == version
		})
	}
	known := slices.Collect(listed.Elements())
	if w.history.last != nil {
		known = append(slices.Collect(claims.RootExtension(w.history.last, claims.WithdrawnExtension).Elements()), known...)
	}
	for _, v := range known {
		identifier, version := v.Get("identifier").Text(), v.Get("version").Text()
		restored := claimsfile.Withdrawal{Version: version, Time: v.Get("time").Text()}
		isUndoneHere := slices.ContainsFunc(claims.Restored(root), func(r jsondoc.Value) bool { return jsondoc.Equal(r, v) })
		if isUndoneHere || slices.Contains(w.claims.Of(identifier).Restored, restored) {
			undone = append(undone, v)
		} else if find(identifier, version) < 0 {
			records = append(records, v)
		}
	}

	for _, identifier := range w.claims.Identifiers() {
		for _, record := range w.claims.Of(identifier).Withdrawn {
			if i := find(identifier, record.Version); i >= 0 {
				records[i] = records[i].SetText("reason", record.Reason)
				continue
			}
			records = append(records, jsondoc.Absent.
				SetText("identifier", identifier).
				SetText("version", record.Version).
				SetText("reason", record.Reason).
				SetText("time", record.Time))
		}
	}
	if list := jsondoc.Array(records...).OrAbsent(); !jsondoc.Equal(list, listed) {
		root = root.Set("extensions", extensions.Set(claims.WithdrawnExtension, list).OrAbsent())
	}
	return withRoot(m, claims.WithRestored(root, undone))
}
