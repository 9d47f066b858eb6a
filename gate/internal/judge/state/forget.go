package state

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// Forget drops all that is remembered of a domain, with or without "www.", and
// describes it, one thing to a line.
func (st *State) Forget(ctx context.Context, domain string) (lines []string, err error) {
	name := origin.Site(domain)
	// Another publisher's snapshot that was served there would keep the site's new manifest out.
	isOfSite := func(m Mark) bool { return origin.Site(m.Publisher) == name || IsOnSite(m.URL, name) && m.Served }
	err = st.edit(ctx, func() error {
		lines = st.siteOf(name).describe()
		for _, m := range st.contents().Snapshots {
			if isOfSite(m) {
				lines = append(lines, m.describe()...)
			}
		}
		st.change(func() { st.drop(map[string]bool{name: true}, isOfSite) })
		return nil
	})
	if err != nil {
		return nil, err
	}
	hadEvidence, err := st.forgetFiles(text.Hash(name))
	if hadEvidence {
		lines = append(lines, "the last good evidence")
	}
	hadLeaves, leavesErr := st.forgetFiles(leafFilePrefix(name))
	if hadLeaves {
		lines = append(lines, "the leaves of its log")
	}
	return lines, errors.Join(err, leavesErr)
}

func (s site) describe() (lines []string) {
	for _, signer := range s.Signers {
		lines = append(lines, "signing key "+signer.Key)
		if signer.Log != "" {
			lines = append(lines, "log key "+signer.Log)
		}
	}
	for _, r := range s.Servers {
		if r.Tools != "" {
			lines = append(lines, "the first tool list of "+r.Identifier)
		}
		if r.Version != "" {
			lines = append(lines, "version "+r.Version+" of "+r.Identifier)
		}
		if r.Entry != "" {
			lines = append(lines, "that "+r.Entry+" names "+r.Identifier)
		}
	}
	return lines
}

func (m Mark) describe() []string {
	lines := []string{fmt.Sprintf("snapshot of %s, signed at %s", origin.WithoutQuery(m.URL), text.Time(m.IssuedAt))}
	for _, w := range m.Withdrawn {
		line := "withdrawal of " + w.Identifier
		if w.Version != "" {
			line += " " + w.Version
		}
		lines = append(lines, line)
	}
	return lines
}

// SetAside renames the file at path if it is damaged, and returns its new name.
// It returns "" for a file that is sound or absent.
func SetAside(ctx context.Context, path string) (string, error) {
	if _, err := Open(path); !errors.Is(err, errDamaged) {
		return "", err
	}
	unlock, err := lockFile(ctx, path)
	if err != nil {
		return "", err
	}
	defer unlock()
	// Without the withdrawals that the file held, the evidence must not stand in.
	if err := os.RemoveAll(evidenceFolder(path)); err != nil {
		return "", err
	}
	aside := path + ".damaged"
	return aside, os.Rename(path, aside)
}
