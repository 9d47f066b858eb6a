package main

import (
	"context"
	"crypto"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/publish"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/didweb/author"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/sign/keys"
)

func didCommand(a *app) *cobra.Command {
	return parentCommand("did", "Publish, list and retire the keys in a DID document",
		"  ardsign did list --did-doc site/.well-known/did.json", didAddCommand(a), didListCommand(a), didRemoveCommand(a))
}

func didAddCommand(a *app) *cobra.Command {
	var (
		doc didFile
		ref string
	)
	cmd := &cobra.Command{
		Use:   "add --key REF --did-doc FILE",
		Short: "Publish a key beside the others, and print its id",
		Long: `Publish a P-256 key beside the others, and print its id. REF is whatever sign
takes, or a public key in PEM. Deploy the document before a manifest that the
key has signed.`,
		Example: "  ardsign did add --key hashivault://release --did-doc site/.well-known/did.json",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			public, err := keys.Public(cmd.Context(), ref, keys.Options{Password: a.password})
			if err != nil {
				return err
			}
			edit, err := a.addKey(cmd.Context(), doc, public, func() error { return nil })
			if err != nil {
				return err
			}
			if !edit.Changed {
				a.notef("%s has this key already", doc.path)
			}
			a.warnIfUnresolvable(edit.KeyID)
			a.printf("%s", edit.KeyID)
			return nil
		},
	}
	cmd.Flags().StringVar(&ref, "key", "", "publish the key at `REF`")
	doc.addFlags(cmd)
	require(cmd, "key")
	return cmd
}

func didListCommand(a *app) *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:     "list --did-doc FILE",
		Short:   "Print the id of each key that may sign",
		Example: "  ardsign did list --did-doc site/.well-known/did.json",
		Args:    exactArgs(),
		RunE: func(*cobra.Command, []string) error {
			_, doc, err := readDIDDocument(path)
			if err != nil {
				return err
			}
			for _, key := range doc.Keys() {
				a.printf("%s", key.ID)
			}
			return nil
		},
	}
	addDIDDocFlag(cmd, &path)
	return cmd
}

func didRemoveCommand(a *app) *cobra.Command {
	var (
		path  string
		force bool
	)
	cmd := &cobra.Command{
		Use:   "remove KID --did-doc FILE",
		Short: "Retire a key",
		Long: `Retire a key, named by its id or the fragment of it. Once the document is
deployed, nothing that the key signed verifies. So the last key is not removed,
nor one that a manifest in the document's folder still needs, unless forced.`,
		Example: "  ardsign did remove 'did:web:acme.example#key-1' --did-doc site/.well-known/did.json",
		Args:    exactArgs("KID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			// In .well-known the lock also keeps a manifest from being signed with the key meanwhile.
			return a.editing(cmd.Context(), path, func() error { return a.removeKey(args[0], path, force) })
		},
	}
	addDIDDocFlag(cmd, &path)
	cmd.Flags().BoolVar(&force, "force", false, "remove it whatever that breaks, as for a stolen key")
	return cmd
}

func (a *app) removeKey(kid, path string, force bool) error {
	data, _, err := readDIDDocument(path)
	if err != nil {
		return err
	}
	o := author.RemoveOptions{Force: force}
	if !force {
		o.Manifests, err = manifestsIn(filepath.Dir(path))
		if err != nil {
			return err
		}
	}
	edit, err := author.Remove(data, kid, o)
	if err != nil {
		return err
	}
	if err := atomicfile.Replace(path, data, edit.Text); err != nil {
		return err
	}
	a.printf("%s: removed %s", path, edit.KeyID)
	return nil
}

// manifestsIn reads a folder's manifests. Other JSON files are passed over,
// but one with a manifest's well-known name must be readable.
func manifestsIn(dir string) (map[string]*catalog.Manifest, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	manifests := map[string]*catalog.Manifest{}
	for _, file := range files {
		name, path := file.Name(), filepath.Join(dir, file.Name())
		if filepath.Ext(name) != ".json" {
			continue
		}
		if m, err := readManifest(path); err == nil {
			manifests[path] = m
		} else if name == "ard.json" || name == "ai-catalog.json" {
			return nil, problem.BadInput.Errorf("%w", err).WithHint("it may still need the key; fix it, or use --force")
		}
	}
	return manifests, nil
}

// A didFile is a DID document that a key is added to. It need not exist yet.
type didFile struct{ path, did string }

func (f *didFile) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.did, "did", "", "the document's `DID`, which a new one needs")
	addDIDDocFlag(cmd, &f.path)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if config.IsFromFile(cmd, "did-doc") && f.did == "" {
			return problem.BadInput.Errorf("the did-doc in %s may be another publisher's, so no key is added", config.Path(cmd)).
				WithHint("name your own DID with --did, or its document with --did-doc")
		}
		return nil
	}
}

func addDIDDocFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "did-doc", "", "the DID document's `FILE`")
	require(cmd, "did-doc")
}

// addKey publishes a key. It calls before once the key is known to fit, ahead of the write.
func (a *app) addKey(
	ctx context.Context, f didFile, public crypto.PublicKey, before func() error,
) (edit author.Edit, err error) {
	// The lock needs the folder, and a refusal is to make none.
	if _, _, err := f.with(public); err != nil {
		return author.Edit{}, err
	}
	if err := before(); err != nil {
		return author.Edit{}, err
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o755); err != nil {
		return author.Edit{}, err
	}
	err = a.editing(ctx, f.path, func() error {
		var old []byte
		old, edit, err = f.with(public)
		if err != nil || !edit.Changed {
			return err
		}
		return atomicfile.Replace(f.path, old, edit.Text)
	})
	return edit, err
}

// with returns the file's bytes, nil if it is absent, and the document with a key added.
func (f didFile) with(public crypto.PublicKey) (old []byte, edit author.Edit, err error) {
	old, doc, err := readDIDDocument(f.path)
	isMissing := errors.Is(err, fs.ErrNotExist)
	switch {
	case isMissing && f.did == "":
		err = problem.BadInput.Errorf("%s does not exist", f.path).WithHint("to make it, give --did did:web:DOMAIN")
	case isMissing:
		edit, err = author.New(f.did, public)
	case err != nil:
	case f.did != "" && f.did != doc.ID():
		err = problem.BadInput.Errorf("%s is the document of %s, not of %s", f.path, doc.ID(), f.did).
			WithHint("name another file, or leave out --did")
	default:
		edit, err = author.Add(old, public)
		err = publish.InFile(f.path, err)
	}
	return old, edit, err
}

func readDIDDocument(path string) ([]byte, *didweb.Document, error) {
	data, err := limit.DIDDocument.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	doc, err := didweb.ParseDocument(data)
	return data, doc, publish.InFile(path, err)
}
