package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/publicsuffix"

	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/paths"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/sign/keys"
)

func keygenCommand(a *app) *cobra.Command {
	var (
		doc     didFile
		path    string
		encrypt bool
	)
	cmd := &cobra.Command{
		Use:   "keygen --did DID --key FILE --did-doc FILE",
		Short: "Make a signing key, and publish it in a DID document",
		Long: `Make a P-256 key that only you can read, add its public half to a DID document,
and print its id. A DID document that exists keeps all that it has. A key file
is never overwritten, nor written in a site. In a git repository it is added to
the .gitignore beside it, unless git ignores it already.`,
		Example: "  ardsign keygen --did did:web:acme.example --key acme.key --did-doc site/.well-known/did.json",
		Args:    exactArgs(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.keygen(cmd.Context(), path, doc, encrypt) },
	}
	cmd.Flags().StringVar(&path, "key", "", "write the private key to `FILE`")
	cmd.Flags().BoolVar(&encrypt, "encrypt", false,
		"encrypt the key with "+passwordVariable+", or a password that you type")
	doc.addFlags(cmd)
	require(cmd, "key")
	return cmd
}

func (a *app) keygen(ctx context.Context, path string, doc didFile, encrypt bool) (err error) {
	if strings.Contains(path, "://") || strings.Contains(path, "-----") {
		return problem.BadInput.Errorf("keygen writes a file, and --key names none").
			WithHint("publish a key that exists with ardsign did add")
	}
	if strings.EqualFold(paths.Real(path), paths.Real(doc.path)) {
		return errKeyIsDocument
	}
	var password []byte
	if encrypt {
		password, err = a.newPassword()
		if err != nil {
			return err
		}
	}
	key, file, err := keys.Generate(password)
	if err != nil {
		return err
	}

	// The key is saved before it is published, and removed if that fails.
	isSaved := false
	edit, err := a.addKey(ctx, doc, key.Public(), func() error {
		s, _ := findSite(doc.path)
		if err := a.prepareKeyFile(path, s.root); err != nil {
			return err
		}
		if err := atomicfile.Create(path, file, 0o600); err != nil {
			return err
		}
		isSaved = true
		if isSameFile(path, doc.path) { // the document was a link that led nowhere
			return errKeyIsDocument
		}
		return nil
	})
	if err != nil && isSaved {
		return errors.Join(err, os.Remove(path))
	}
	if err != nil {
		return err
	}

	a.warnIfUnresolvable(edit.KeyID)
	a.notef("keep %s secret, and deploy %s", path, doc.path)
	a.printf("%s", edit.KeyID)
	return nil
}

var errKeyIsDocument = problem.BadInput.Errorf("--key and --did-doc name the same file").
	WithHint("the key is secret, and the document is public")

// prepareKeyFile makes sure that a new private key at path is neither deployed nor committed.
func (a *app) prepareKeyFile(path string, sites ...string) error {
	if _, err := os.Lstat(path); err == nil {
		return problem.BadInput.Errorf("%s exists, and a key is never overwritten", path).
			WithHint("name a new file, or publish that key with ardsign did add")
	}
	if err := leak.CheckKeyPlace(path, sites...); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return problem.BadInput.Errorf("%s cannot be written: %w", path, err).WithHint("make its folder first")
	}
	ignoreFile, err := leak.KeepFromGit(path)
	if err == nil && ignoreFile != "" {
		a.notef("added %s to %s, so that git does not take it", filepath.Base(path), ignoreFile)
	}
	return err
}

// warnIfUnresolvable warns of a DID, or a key's id, whose domain cannot be in the public DNS.
// It lets .example pass, which stands for the reader's domain in the guides.
func (a *app) warnIfUnresolvable(id string) {
	did, _, _ := strings.Cut(id, "#")
	domain := identity.Domain(did)
	suffix, isICANN := publicsuffix.PublicSuffix(domain)
	isUnknown := !isICANN && !strings.Contains(suffix, ".") && suffix != "example"
	if !strings.Contains(domain, ".") || isUnknown || suffix == "onion" || origin.Within(domain, "home.arpa") {
		a.warnf("%s cannot be resolved: verifiers fetch https://%s/.well-known/did.json, and that is no public domain; "+
			"name your site's whole domain, as in did:web:acme.example", did, domain)
	}
}

func (a *app) newPassword() ([]byte, error) {
	password, err := a.password()
	if err != nil {
		return nil, err
	}
	if len(password) == 0 {
		return nil, problem.BadInput.Errorf("the password is empty").WithHint("give one, or leave out --encrypt")
	}
	if os.Getenv(passwordVariable) == "" {
		if again, err := a.prompt("The same again: "); err != nil || !bytes.Equal(password, again) {
			return nil, problem.BadInput.Errorf("the two passwords differ")
		}
	}
	return password, nil
}

func isSameFile(a, b string) bool {
	x, errA := os.Stat(a)
	y, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(x, y)
}
