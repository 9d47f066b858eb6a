package publish

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/paths"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/sign/keys"
)

// The names in the state.
const (
	stateFolder = ".ardsign"
	signingKey  = "signing.key"
	logKey      = "log.key"
	// nextKey and nextLogKey are keys that have been made, and are not yet the project's.
	nextKey    = "next.key"
	nextLogKey = "next-log.key"
	workingLog = "log"
	// undeployedFile says that the log was started here, and has never been seen
	// deployed. It holds how the site then answered for it.
	undeployedFile = "undeployed"
	// releasedFolder holds the last release in its layout, since the log has only its canonical form.
	releasedFolder = "released"
	// filesFolder holds what add wrote, by digest.
	filesFolder   = "files"
	scratchFolder = "tmp"
)

func (p *Project) scratch() atomicfile.Scratch { return atomicfile.Scratch(p.state(scratchFolder)) }

// KeyRef returns ref or, if that is empty, the signing key that init made.
func (p *Project) KeyRef(ref string) (string, error) {
	return p.secret(ref, signingKey, option.Key, "rotate")
}

// logKeyRef is [Project.KeyRef] for the log's key.
func (p *Project) logKeyRef(ref string) (string, error) {
	return p.secret(ref, logKey, option.LogKey, "release --new-log")
}

func (p *Project) secret(ref, name string, setting option.Name, ifLost string) (string, error) {
	path := cmp.Or(ref, p.state(name))
	if ref == "" && !exists(path) {
		return "", problem.BadInput.Errorf("there is no key at %s", path).
			WithHint("restore it, or name it with %s FILE or %s env://NAME; if it is lost, run ardsign %s",
				setting, setting, ifLost)
	}
	return path, p.checkOutside(path)
}

// checkOutside refuses a private key that would be deployed.
func (p *Project) checkOutside(ref string) error {
	// What names no file may be a key pasted in its place, and is never shown.
	if exists(ref) && paths.Within(ref, p.Site) {
		return problem.BadInput.Errorf("the private key %s lies in the site %s, which is deployed", ref, p.Site).
			WithHint("move it out; if it was ever deployed, replace it")
	}
	return nil
}

func (p *Project) state(names ...string) string {
	return filepath.Join(p.State, filepath.Join(names...))
}

// makeState makes the state's folder, which only its owner can read and git ignores.
func (p *Project) makeState() error {
	if err := os.MkdirAll(p.state(scratchFolder), 0o700); err != nil {
		return err
	}
	// A killed run may have left the file empty.
	ignore := p.state(".gitignore")
	if info, err := os.Stat(ignore); err == nil && info.Size() > 0 {
		return nil
	}
	return atomicfile.Write(ignore, []byte("*\n"))
}

// lock keeps other commands from the state and the site's well-known files, and
// makes both folders. It clears what a killed command left.
func (p *Project) lock(ctx context.Context) (unlock func(), err error) {
	if err := p.makeState(); err != nil {
		return nil, err
	}
	unlockState, err := atomicfile.Lock(ctx, p.state(workingLog))
	if err != nil {
		return nil, err
	}
	leftovers, _ := filepath.Glob(p.state(scratchFolder, "*"))
	for _, path := range leftovers {
		_ = os.RemoveAll(path) // they are in nobody's way
	}

	if err := os.MkdirAll(p.wellKnown(""), 0o755); err != nil {
		unlockState()
		return nil, err
	}
	unlockSite, err := atomicfile.Lock(ctx, p.ManifestPath())
	if err != nil {
		unlockState()
		return nil, err
	}
	return func() {
		unlockSite()
		unlockState()
	}, nil
}

// makeKey returns the public half of a key in the state, which it makes if there is none.
func (p *Project) makeKey(ctx context.Context, name string) (public crypto.PublicKey, isNew bool, err error) {
	path := p.state(name)
	dropIfEmpty(path)
	if exists(path) {
		public, err = keys.Public(ctx, path, keys.Options{})
		return public, false, err
	}
	key, file, err := keys.Generate(nil)
	if err != nil {
		return nil, false, err
	}
	return key.Public(), true, atomicfile.Create(path, file, 0o600)
}

// dropIfEmpty removes the key file that a command was about to fill when it was killed.
func dropIfEmpty(path string) {
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		_ = os.Remove(path) // if it stays, reading it says what is wrong
	}
}

// putKeyInPlace renames a key of the state. The one that had the name is kept under another.
func (p *Project) putKeyInPlace(from, to string) error {
	if exists(p.state(to)) {
		former := to + "." + time.Now().UTC().Format("20060102T150405.000")
		if err := os.Rename(p.state(to), p.state(former)); err != nil {
			return err
		}
	}
	return os.Rename(p.state(from), p.state(to))
}

// makeLogKey returns the key at ref. If there is no such file, it makes one for a log.
func (p *Project) makeLogKey(ref string, log *projectLog) (*logkey.Key, error) {
	dropIfEmpty(ref)
	key, err := logkey.Read(ref, p.Site)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if err := leak.CheckKeyPlace(ref, p.Site); err != nil {
		return nil, err
	}
	if _, err := leak.KeepFromGit(ref); err != nil {
		return nil, err
	}
	return logkey.ForNewLog(ref, p.Domain+"/"+log.folder, p.Site, func(*logkey.Key) error { return nil })
}
