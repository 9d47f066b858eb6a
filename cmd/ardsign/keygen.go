package main

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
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
		RunE:    func(*cobra.Command, []string) error { return a.keygen(path, doc, encrypt) },
	}
	cmd.Flags().StringVar(&path, "key", "", "write the private key to `FILE`")
	cmd.Flags().BoolVar(&encrypt, "encrypt", false, "encrypt the key with "+passwordVariable+", or a password that you type")
	doc.addFlags(cmd)
	require(cmd, "key")
	return cmd
}

func (a *app) keygen(path string, doc didFile, encrypt bool) (err error) {
	if strings.Contains(path, "://") || strings.Contains(path, "-----") {
		return problem.BadInput.Errorf("keygen writes a file, and --key names none").WithHint("publish a key that exists with ardsign did add")
	}
	var password []byte
	if encrypt {
		if password, err = a.newPassword(); err != nil {
			return err
		}
	}
	key, file, err := keys.Generate(password)
	if err != nil {
		return err
	}
	edit, err := doc.add(key.Public())
	if err != nil {
		return err
	}
	if err := atomicfile.Create(path, file, 0o600); errors.Is(err, fs.ErrExist) {
		return problem.BadInput.Errorf("%s exists, and a key is never overwritten", path).
			WithHint("name a new file, or publish that key with ardsign did add")
	} else if err != nil {
		return err
	}
	if isSameFile(path, doc.path) {
		err = problem.BadInput.Errorf("--key and --did-doc name the same file").WithHint("the key is secret, and the document is public")
	} else {
		err = doc.write(edit)
	}
	if err != nil {
		return errors.Join(err, os.Remove(path))
	}
	if s, _ := findSite(doc.path); s.root != "" && liesWithin(path, s.root) {
		a.warnf("%s lies inside %s, which is served as your site; move it out before you deploy", path, s.root)
	}
	a.notef("keep %s secret, and deploy %s", path, doc.path)
	a.printf("%s", edit.KeyID)
	return nil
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

// liesWithin reports whether the file at path is in dir or below it.
func liesWithin(path, dir string) bool {
	path, _ = filepath.Abs(path)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if isSameFile(path, dir) {
			return true
		}
	}
	return false
}
