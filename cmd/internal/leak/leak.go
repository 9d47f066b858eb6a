// Package leak keeps secrets out of what is published: it finds private keys in
// files and credentials in cards, and says where a new key may lie.
//
// A key is found as PEM, DER, PKCS#12, a Java key store, JWK, OpenSSH, PuTTY, PGP,
// age, minisign or a log's key. It may be encrypted, escaped, in base64, hex or
// UTF-16, or inside a zip, tar or gzip archive.
//
// The search guards against slips. A secret that someone disguised, or that lies
// past the limits of package limit, is not found. No error quotes a secret.
package leak

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/paths"
)

// Check refuses the content of a file that is about to be published, if it
// holds a private key, or is a card or a manifest that holds a credential.
func Check(name string, data []byte) error {
	if err := checkForKeys(name, asFile(data)); err != nil {
		return err
	}
	return checkCards(name, data)
}

// maxReaders bounds the files that are in memory at once.
const maxReaders = 4

// CheckFolder refuses a site if any file that it would deploy holds a private
// key. It follows links. It passes over .git, which is not deployed, and
// node_modules, whose keys are the published samples of other people's packages.
//
// skip, which may be nil, leaves out more files and folders, by their
// slash-separated path below dir. A folder that does not exist passes.
func CheckFolder(ctx context.Context, dir string, skip func(slashPath string) bool) error {
	l := lister{root: dir, skip: skip, seen: map[string]bool{}}
	if err := l.list(ctx, "."); err != nil {
		return err
	}
	return parallel.Try(ctx, len(l.files), min(parallel.CPU(), maxReaders), func(i int) error {
		return checkFile(l.files[i])
	})
}

func checkFile(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return checkForKeys(name, io.NewSectionReader(file, 0, info.Size()))
}

// A lister collects the regular files of a site.
type lister struct {
	root string
	skip func(slashPath string) bool
	// seen holds the real name of each folder that was listed, since links may form a cycle.
	seen  map[string]bool
	files []string
}

func (l *lister) list(ctx context.Context, folder string) error {
	dir := filepath.Join(l.root, filepath.FromSlash(folder))
	realDir := paths.Real(dir)
	if l.seen[realDir] {
		return nil
	}
	l.seen[realDir] = true

	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		below := path.Join(folder, entry.Name())
		if entry.Name() == ".git" || entry.Name() == "node_modules" || l.skip != nil && l.skip(below) {
			continue
		}
		name := filepath.Join(dir, entry.Name())
		switch mode := targetMode(name, entry); {
		case mode.IsRegular():
			l.files = append(l.files, name)
		case mode.IsDir():
			if err := l.list(ctx, below); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// targetMode returns the type of what a link leads to, or the entry's own if it leads nowhere.
func targetMode(name string, entry fs.DirEntry) fs.FileMode {
	if entry.Type() == fs.ModeSymlink {
		if target, err := os.Stat(name); err == nil {
			return target.Mode()
		}
	}
	return entry.Type()
}
