package publish

import (
	"bytes"
	"context"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/sign"
)

func (a *adder) add(ctx context.Context) error {
	file, err := a.readSource()
	if err != nil {
		return err
	}
	a.added.Manifest = file.path
	before, _, err := a.current(file.manifest)
	if err != nil {
		return InFile(file.path, err)
	}
	if before == nil {
		// To start afresh would drop every entry of a release that was made elsewhere.
		return problem.BadInput.Errorf("there is no manifest at %s", file.path).
			WithHint("build the site or run ardsign release, which puts the last one back; " +
				`a first one is the file {"entries": []}`)
	}

	m, err := a.list(before)
	if err != nil {
		return err
	}
	if a.artifact.tools != nil {
		m, err = a.pinTools(ctx, m)
		if err != nil {
			return err
		}
	}
	if err := a.writeFiles(before); err != nil {
		return err
	}
	a.added.Changed = m.Text() != before.Text()
	if !a.added.Changed {
		return nil
	}
	_, err = a.save(file, []byte(m.Text()))
	return err
}

// pinTools writes the server's tool list beside its card, and attests it.
func (a *adder) pinTools(ctx context.Context, m *catalog.Manifest) (*catalog.Manifest, error) {
	name := a.pathFor(".tools.json")
	a.files[name] = a.artifact.tools.JSON()

	// The publisher is about to sign whatever the server says now.
	if old, err := limit.ParseFile(limit.ToolList, a.inSite(name), toollist.Parse); err == nil {
		changes := toollist.Diff(old, a.artifact.tools)
		for _, change := range changes {
			a.warnf("%s", change)
		}
		if len(changes) == 0 {
			a.files[name] = old.JSON() // a server may list them in any order
		}
	}

	result, err := sign.Attest(ctx, m, sign.AttestOptions{
		Entry:     a.added.Identifier,
		Version:   a.added.Version,
		Type:      toollist.AttestationType,
		URI:       a.URL(escapePath(name)),
		MediaType: "application/json",
		Content:   bytes.NewReader(a.files[name]),
		Replace:   true,
	})
	if err != nil {
		return nil, InFile(a.added.Manifest, err)
	}
	return catalog.Parse(result.Text)
}

// writeFiles writes over no file but those that the manifest listed, or that add wrote.
func (a *adder) writeFiles(before *catalog.Manifest) error {
	listed := pinnedURLs(before)
	isWithdrawn := func(w claims.Withdrawal) bool { return w.Identifier == a.added.Identifier }
	wasListed := slices.ContainsFunc(claims.Withdrawals(before), isWithdrawn)
	var names []string
	for name, data := range a.files {
		old, err := readIfPresent(a.inSite(name), limit.Artifact)
		if err != nil {
			return err
		}
		isOurs := wasListed || listed[a.URL(escapePath(name))] != "" || exists(a.keptFile(catalog.Sum(old)))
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

// CheckAttestation refuses a file that must not be attested as the given type:
// a private key, or a tool list for which every consumer would refuse the entry.
func CheckAttestation(path, attestationType string, data []byte) error {
	if err := leak.Check(path, data); err != nil || attestationType != toollist.AttestationType {
		return err
	}
	if _, err := toollist.Parse(data); err != nil {
		return problem.BadInput.Errorf("%s is not a tool list: %w", path, err)
	}
	return nil
}
