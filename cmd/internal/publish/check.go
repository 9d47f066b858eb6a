package publish

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/lint"
	"github.com/ardsign/ardsign/verify"
)

// check lints the signed manifest and verifies it as a consumer would, before
// the log makes it permanent. Only the publisher's own faults stop a release:
// another party's must not keep its signatures from being renewed.
func (r *releaser) check(ctx context.Context, m *catalog.Manifest) error {
	ctx, _ = fetch.Begin(ctx)
	options := r.staged
	options.AllowUnpinned = true // signing has refused whatever was not meant to be
	entries := slices.Collect(tree.Inline(m).All())

	if err := r.lint(ctx, m, entries, options); err != nil {
		return err
	}
	source := gate.Source{Name: r.ManifestPath(), Manifest: m}
	report, err := gate.Verify(ctx, gate.Options{Verify: options}, source)
	if err != nil {
		return err
	}
	snapshot := report.Documents[0].Snapshot
	if snapshot.Status != verify.Verified {
		return failure("the snapshot", snapshot.Verdict)
	}

	own := map[claims.Release]*tree.Entry{}
	for _, e := range entries {
		if e.Publisher() == r.Domain {
			own[claims.ReleaseOf(e.Entry)] = e
		}
	}
	var faults []error
	for _, e := range report.Entries {
		listed := own[claims.Release{Identifier: e.Identifier, Type: e.Type, Version: e.Version}]
		publisher, _ := catalog.Publisher(e.Identifier)
		switch {
		case listed == nil && e.Status == verify.Unsigned && publisher == r.Domain:
			r.warnf("%s is in a nested manifest and is not signed; sign that file with ardsign sign, and release again", e.Name)
		case e.Status == verify.Verified, listed == nil && e.Status == verify.Unsigned:
		case listed == nil, e.Status == verify.Inconclusive && !r.isInSite(listed.URL()):
			r.warnf("%s", failure(e.Name, e.Verdict))
		default:
			faults = append(faults, failure(e.Name, e.Verdict))
		}
	}
	return errors.Join(faults...)
}

func (r *releaser) isInSite(address string) bool {
	_, isOwn := r.pathOf(address)
	return isOwn
}

func failure(name string, v verify.Verdict) error {
	kind := problem.Refused
	if v.Status == verify.Inconclusive {
		kind = problem.Unavailable
	}
	return kind.Errorf("to a consumer, %s would be %s (%s): %s", name, v.Status, v.Reason, v.Message)
}

func (r *releaser) lint(ctx context.Context, m *catalog.Manifest, entries []*tree.Entry, o verify.Options) error {
	report, err := lint.File(ctx, r.ManifestPath(), m, lint.Options{Verify: o})
	if err != nil {
		return err
	}
	r.report.Findings = report.Findings

	// A nested manifest's entries come after its link, so the last match is the innermost.
	isOwn := func(location string) bool {
		for _, e := range slices.Backward(entries) {
			if strings.HasPrefix(location+"/", e.Pointer()+"/") {
				return e.Publisher() == r.Domain || e.Publisher() == ""
			}
		}
		return strings.HasPrefix(location, "/") || r.isInSite(location)
	}
	count := 0
	for _, f := range report.Findings {
		if f.Severity == lint.Error && isOwn(f.Location) {
			count++
		}
	}
	if count > 0 {
		return problem.Refused.Errorf("%s has %s, so nothing is released", r.ManifestPath(),
			text.Count(count, "lint error", "lint errors"))
	}
	return nil
}

// firstExpiry returns when the first of the publisher's signatures runs out.
func (r *releaser) firstExpiry(m *catalog.Manifest) time.Time {
	snapshot := claims.Snapshot(m)
	first := snapshot.ExpiresAt
	for e := range tree.Inline(m).All() {
		for _, t := range claims.OfEntry(e.Entry) {
			isOwn := t.Signature != nil && t.Party == snapshot.Signer
			if isOwn && !t.Signature.ExpiresAt.IsZero() && t.Signature.ExpiresAt.Before(first) {
				first = t.Signature.ExpiresAt
			}
		}
	}
	return first.UTC()
}

// checkOtherName refuses to write over an ai-catalog.json that has entries of its own.
func (r *releaser) checkOtherName() error {
	other, err := catalog.Parse(r.before[catalogName])
	if err != nil || r.source.path == r.wellKnown(catalogName) || r.history.has(other) {
		return nil //nolint:nilerr // there is no such file, since one that cannot be read has been refused
	}
	isKnown := identifiersIn(r.source.manifest)
	for _, e := range other.Entries() {
		if !isKnown[e.Identifier()] {
			return problem.BadInput.Errorf("%s lists %s, which %s does not, and both are to be one release",
				r.wellKnown(catalogName), e.Identifier(), manifestName).
				WithHint("move the entry into %s, or delete %s", manifestName, catalogName)
		}
	}
	return nil
}

// warnOfUnused names what the project claims, or has added, and the release does not show.
func (r *releaser) warnOfUnused(m *catalog.Manifest) {
	r.warnOfUnreleased(m)
	isListed := identifiersIn(m)
	for _, identifier := range r.claims.Identifiers() {
		if !isListed[identifier] && len(r.claims.Of(identifier).Attestations) > 0 {
			r.warnf("%s has attestations of %s, which is not listed", r.ClaimsPath(), identifier)
		}
	}
	for _, record := range claims.Withdrawals(m) {
		isClaimed := r.claims.Of(record.Identifier).Withdrawal(record.Version) != nil
		if !isClaimed && slices.Contains(r.history.withdrawals(), record) {
			r.notef("%s stays withdrawn, though %s does not say so; only ardsign withdraw --undo ends that",
				strings.TrimSpace(record.Identifier+" "+record.Version), claimsfile.Name)
		}
	}
}
