package credential

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// tokensVersion is that of the file's format.
const tokensVersion = 1

// A tokenFile holds the tokens of one endpoint under one name, and only its owner can read it.
type tokenFile struct {
	path     string // "" if there is no folder for it
	endpoint string
}

func fileFor(folder, endpoint, name string) tokenFile {
	f := tokenFile{endpoint: origin.URL(endpoint)}
	if folder != "" {
		key := f.endpoint
		if name != "" {
			key += "\n" + name
		}
		digest := sha256.Sum256([]byte(key))
		f.path = filepath.Join(folder, hex.EncodeToString(digest[:16])+".json")
	}
	return f
}

// read returns no tokens, and no error, if there is no file.
func (f tokenFile) read() (tokens, error) {
	data, err := limit.OAuthDocument.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return tokens{}, nil
	}
	if err != nil {
		return tokens{}, err
	}
	t, err := parseTokens(data)
	if err == nil && t.Endpoint != f.endpoint {
		err = errors.New("its tokens are for another endpoint")
	}
	if err != nil {
		return tokens{}, fmt.Errorf("%s: %w", f.path, err)
	}
	return t, nil
}

func parseTokens(data []byte) (tokens, error) {
	var t tokens
	doc, err := jsondoc.Parse(data)
	if err == nil {
		err = json.Unmarshal([]byte(doc.Root), &t)
	}
	if err != nil {
		return tokens{}, errors.New("it is not a file of tokens") // the parser's message might quote one
	}
	if t.Version != tokensVersion {
		return tokens{}, fmt.Errorf("its version is %d, and this release reads %d", t.Version, tokensVersion)
	}
	return t, nil
}

func (f tokenFile) write(t tokens) error {
	if f.path == "" {
		return errors.New("there is no folder for them")
	}
	t.Version, t.Endpoint = tokensVersion, f.endpoint
	data, err := jsondoc.Pretty(t)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	err = atomicfile.Create(f.path, data, 0o600)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	// A file that is replaced keeps its mode, which someone may have widened.
	if err := os.Chmod(f.path, 0o600); err != nil {
		return err
	}
	return atomicfile.Write(f.path, data)
}

// lock keeps other processes from what a suffix of the file's name stands for. It fails only
// if ctx ends: where there can be no lock, the worst that follows is another sign-in.
func (f tokenFile) lock(ctx context.Context, suffix string) (unlock func(), err error) {
	if f.path == "" || os.MkdirAll(filepath.Dir(f.path), 0o700) != nil {
		return func() {}, nil
	}
	unlock, err = atomicfile.Lock(ctx, f.path+suffix)
	if err != nil {
		return func() {}, context.Cause(ctx)
	}
	return unlock, nil
}

// pageSuffix ends the name of the file that holds the page of a sign-in, while that is under way.
const pageSuffix = ".signin"

// lockSignIn waits until no other process is signing in. It tells waiting of that process's page.
func (f tokenFile) lockSignIn(ctx context.Context, waiting func(page string)) (unlock func(), err error) {
	var told string
	for ctx.Err() == nil {
		brief, cancel := context.WithTimeout(ctx, time.Second)
		release, err := f.lock(brief, pageSuffix)
		cancel()
		if err == nil {
			f.postPage("") // a process that was killed has left its own
			return func() { f.postPage(""); release() }, nil
		}
		page, _ := limit.OAuthDocument.ReadFile(f.path + pageSuffix) // it may not have one yet
		if len(page) > 0 && string(page) != told {
			told = string(page)
			waiting(told)
		}
	}
	return nil, context.Cause(ctx)
}

// postPage leaves a page for other processes to show, or with "" removes it. They can do without.
func (f tokenFile) postPage(page string) {
	switch {
	case f.path == "":
	case page == "":
		_ = os.Remove(f.path + pageSuffix)
	default:
		_ = atomicfile.Create(f.path+pageSuffix, []byte(page), 0o600)
	}
}
