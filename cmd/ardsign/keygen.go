package main

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/paths"
	"github.com/ardsign/ardsign/internal/base/problem"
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
is never overwritten.`,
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
		if err := saveKey(path, file); err != nil {
			return err
		}
		isSaved = true
		if isSameFile(path, doc.path) {
			return problem.BadInput.Errorf("--key and --did-doc name the same file").
				WithHint("the key is secret, and the document is public")
		}
		return nil
	})
	if err != nil && isSaved {
		return errors.Join(err, os.Remove(path))
	}
	if err != nil {
		return err
	}

	s, _ := findSite(doc.path)
	if s.root != "" && paths.Within(path, s.root) {
		a.warnf("%s lies inside %s, which is served as your site; move it out before you deploy", path, s.root)
	}
	a.notef("keep %s secret, and deploy %s", path, doc.path)
	a.printf("%s", edit.KeyID)
	return nil
}

func saveKey(path string, file []byte) error {
	err := atomicfile.Create(path, file, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return problem.BadInput.Errorf("%s exists, and a key is never overwritten", path).
			WithHint("name a new file, or publish that key with ardsign did add")
	}
	return err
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
