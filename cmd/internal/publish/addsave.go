package publish

import (
	"bytes"
	"context"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/sign"
)

// add lists the artifact in the site's manifest, and keeps a copy until it is released.
func (a *adder) add(ctx context.Context, w *workspace) error {
	file, source, err := w.current(ctx)
	if err != nil {
		return err
	}
	a.added.Manifest = file.path
	a.findFile = func(address string, digest catalog.Digest) []byte { return w.recoverFile(ctx, address, digest) }
	before, err := w.withWithdrawals(source)
	if err != nil {
		return InFile(file.path, err)
	}
	listed, err := a.list(before)
	if err != nil {
		return err
	}
	m := source
	if listed != before {
		m, err = withRoot(source, jsondoc.Of(source).Set("entries", jsondoc.Of(listed).Get("entries")).Without("signature"))
		if err != nil {
			return err
		}
	}
	i := slices.IndexFunc(m.Entries(), func(e *catalog.Entry) bool {
		return e.Identifier() == a.added.Identifier && e.URL() == a.added.URL
	})
	entry := m.Entries()[i]

	// To list an entry again is meant, though an earlier release had it so.
	if a.added.New && w.claims.Knows(a.added.Identifier) {
		w.claims.Section(a.added.Identifier).Touch(claimsfile.Listing)
	}
	w.claims.Section(a.added.Identifier)
	isRetooled := a.artifact.tools != nil && a.pinTools(w, entry, w.ownEntries(m)[a.added.Identifier])
	if err := a.writeFiles(w, before); err != nil {
		return err
	}
	a.added.Changed = m != source || isRetooled
	if a.added.Changed {
		if err := w.unreleased.putEntry(entry, a.files); err != nil {
			return err
		}
	}
	if m == file.manifest {
		return nil
	}
	return atomicfile.Replace(file.path, file.data, []byte(m.Text()))
}

// pinTools writes the server's tool list beside its card, attests it, and reports whether that is a change.
func (a *adder) pinTools(w *workspace, e *catalog.Entry, namesakes []*catalog.Entry) bool {
	name := a.pathFor(".tools.json")
	a.files[name] = a.artifact.tools.JSON()

	// The publisher is about to sign whatever the server says now.
	address := a.URL(escapePath(name))
	var earlier []byte
	for _, attestation := range w.claims.AttestationsOf(e) {
		if attestation.URI == address {
			earlier = a.findFile(address, catalog.Digest(attestation.Digest))
		}
	}
	if old, err := toollist.Parse(earlier); err == nil {
		changes := toollist.Diff(old, a.artifact.tools)
		for _, change := range changes {
			a.warnf("%s", change)
		}
		if len(changes) == 0 {
			a.files[name] = old.JSON() // a server may list them in any order
		}
	}

	attester := attester{workspace: w, AttestOptions: sign.AttestOptions{Type: toollist.AttestationType, Replace: true}}
	return attester.addTo(e, claimsfile.Attestation{
		Type:      toollist.AttestationType,
		URI:       address,
		MediaType: "application/json",
		Digest:    string(catalog.Sum(a.files[name])),
		Size:      int64(len(a.files[name])),
		For:       string(e.Digest()),
		Only:      claimsfile.SelectorOf(e, namesakes),
	})
}

// writeFiles writes over no file but those that the manifest listed, or that add wrote.
func (a *adder) writeFiles(w *workspace, before *catalog.Manifest) error {
	listed := linkedURLs(before)
	isWithdrawn := func(w claims.Withdrawal) bool { return w.Identifier == a.added.Identifier }
	wasListed := slices.ContainsFunc(claims.Withdrawals(before), isWithdrawn)
	attestedFor := map[string]string{}
	for _, identifier := range w.claims.Identifiers() {
		for _, attestation := range w.claims.Of(identifier).Attestations {
			attestedFor[attestation.URI] = identifier
		}
	}
	var names []string
	for name, data := range a.files {
		old, err := readIfPresent(a.inSite(name), limit.Artifact)
		if err != nil {
			return err
		}
		address := a.URL(escapePath(name))
		if owner := attestedFor[address]; owner != "" && owner != a.added.Identifier {
			return a.fileTaken(name)
		}
		isOurs := wasListed || listed[address] != "" || attestedFor[address] != "" || exists(a.keptFile(catalog.Sum(old)))
		if old != nil && !bytes.Equal(old, data) && !isOurs {
			return problem.BadInput.Errorf("%s exists and is no entry's, so it is not overwritten", a.inSite(name)).
				WithHint("remove it, or give another %s", option.EntryName)
		}
		if err := a.scratch().Write(a.keptFile(catalog.Sum(data)), data); err != nil {
			return err
		}
		if old == nil || !bytes.Equal(old, data) {
			names = append(names, name)
		}
	}

	slices.Sort(names)
	for _, name := range names {
		if err := a.scratch().Write(a.inSite(name), a.files[name]); err != nil {
			return err
		}
		a.added.Files = append(a.added.Files, a.inSite(name))
	}
	return nil
}
