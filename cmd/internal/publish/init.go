package publish

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/didweb/author"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/sign/keys"
	"github.com/ardsign/ardsign/tlog/store"
)

// InitOptions name the keys that exist already. Those that are not named are made.
type InitOptions struct {
	// Key is a reference for [keys.Open], and LogKey a file or env://NAME.
	Key, LogKey string
	Keys        keys.Options
}

// A Step is one thing that a command did to a file.
type Step struct {
	File string `json:"file"`
	Did  string `json:"did"`
}

// An initializer is one call of [Project.Init].
type initializer struct {
	*Project
	InitOptions
	steps []Step
}

// Init makes the keys, the DID document, the log and the configuration. It
// adopts what the site has, and overwrites nothing. The configuration comes
// last, so a run that failed can be repeated.
func (p *Project) Init(ctx context.Context, o InitOptions) ([]Step, error) {
	r := &initializer{Project: p, InitOptions: o}
	if err := r.check(); err != nil {
		return nil, err
	}
	public, err := r.givenKey(ctx)
	if err != nil {
		return nil, err
	}

	unlock, err := p.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := r.startLog(ctx); err != nil {
		return nil, err
	}
	if r.Key == "" {
		public, err = r.makeKey(ctx)
		if err != nil {
			return nil, err
		}
	}
	if public != nil {
		if err := r.publishKey(public); err != nil {
			return nil, err
		}
	}
	if err := r.adoptManifest(); err != nil {
		return nil, err
	}
	if err := r.writeConfig(); err != nil {
		return nil, err
	}
	return r.steps, nil
}

func (r *initializer) did(file, what string) { r.steps = append(r.steps, Step{file, what}) }

// check finds what it can before anything is written.
func (r *initializer) check() error {
	config := filepath.Join(r.Dir, ConfigFile)
	if _, err := os.Lstat(config); err == nil {
		return problem.BadInput.Errorf("%s exists, so this folder is set up already", config).
			WithHint("go on with ardsign add and ardsign release")
	}
	for _, ref := range []string{r.Key, r.LogKey} {
		if err := r.checkOutside(ref); err != nil {
			return err
		}
	}

	for _, name := range []string{manifestName, catalogName} {
		file, err := readManifestFile(r.wellKnown(name))
		if err != nil {
			return err
		}
		if file.manifest == nil {
			continue
		}
		host := identity.Domain(file.manifest.Host())
		if host != "" && host != r.Domain {
			return problem.BadInput.Errorf("%s is the manifest of %s, not of %s", file.path, host, r.Domain).
				WithHint("name that domain, or correct host.identifier")
		}
	}
	if _, err := r.readDID(r.wellKnown(didName)); err != nil {
		return err
	}

	// A second log under the first one's name could never continue it.
	hasLogKey := r.LogKey != "" || exists(r.state(logKey))
	for _, trace := range []string{filepath.Join(r.Dir, VKeyFile), r.inSite(logFolder + "/" + checkpointName)} {
		if exists(trace) && !hasLogKey {
			return problem.BadInput.Errorf("%s belongs to a log whose private key is not here", trace).
				WithHint("name that key with %s; to start a new log, move the file away", option.LogKey)
		}
	}
	return nil
}

// readDID returns the bytes of the project's DID document, or nil if there is no such file.
func (p *Project) readDID(path string) ([]byte, error) {
	data, err := readIfPresent(path, limit.DIDDocument)
	if data == nil {
		return nil, err
	}
	doc, err := didweb.ParseDocument(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if doc.ID() != p.DID() {
		return nil, problem.BadInput.Errorf("%s is the document of %s, not of %s", path, doc.ID(), p.DID())
	}
	return data, nil
}

// givenKey returns the public half of the key that was named. It is nil if
// none was, and for an SVID, which needs no DID document.
func (r *initializer) givenKey(ctx context.Context) (crypto.PublicKey, error) {
	if r.Key == "" && r.Keys.SVID != "" {
		return nil, problem.BadInput.Errorf("an SVID needs its key").WithHint("name it with %s", option.Key)
	}
	if r.Keys.SVID != "" {
		_, err := keys.Open(ctx, r.Key, r.Keys)
		return nil, err
	}
	if r.Key == "" || identity.ProfileOf(r.Key).Certified() {
		return nil, nil
	}
	public, err := keys.Public(ctx, r.Key, r.Keys)
	if err != nil {
		return nil, err
	}
	_, err = author.New(r.DID(), public)
	return public, err
}

func (r *initializer) makeKey(ctx context.Context) (crypto.PublicKey, error) {
	path := r.state(signingKey)
	if exists(path) {
		r.did(path, "kept the signing key")
		return keys.Public(ctx, path, r.Keys)
	}
	key, file, err := keys.Generate(nil)
	if err != nil {
		return nil, err
	}
	r.did(path, "made the signing key")
	return key.Public(), atomicfile.Create(path, file, 0o600)
}

func (r *initializer) startLog(ctx context.Context) error {
	ref := cmp.Or(r.LogKey, r.state(logKey))
	key, err := r.readLogKey(ref)
	switch {
	case errors.Is(err, fs.ErrNotExist) && r.LogKey == "":
		key, err = logkey.ForNewLog(ref, r.logOrigin(), r.Site, func(key *logkey.Key) error {
			return store.Init(ctx, r.state(workingLog), key.Private())
		})
		r.did(ref, "made the log's key, and an empty log")
	case err == nil:
		// This key may have signed a log already, so release must find that one.
		r.did(ref, "kept the log's key")
	}
	if err != nil {
		return err
	}

	vkey := filepath.Join(r.Dir, VKeyFile)
	if exists(vkey) {
		return nil
	}
	r.did(vkey, "wrote the log's public key")
	return atomicfile.Replace(vkey, nil, []byte(key.VKey+"\n"))
}

// readLogKey refuses the key of any log but the project's.
func (p *Project) readLogKey(ref string) (*logkey.Key, error) {
	key, err := logkey.Read(ref, p.Site)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(p.Dir, VKeyFile)
	data, err := readIfPresent(path, limit.Key)
	if data == nil {
		return key, err
	}
	vkey, err := text.DecodeString(data)
	if err != nil || strings.TrimSpace(vkey) != key.VKey {
		return nil, problem.BadInput.Errorf("%s is not the key of the log in %s", ref, path).
			WithHint("name the key that the log was started with")
	}
	return key, nil
}

func (r *initializer) publishKey(public crypto.PublicKey) error {
	path := r.wellKnown(didName)
	old, err := r.readDID(path)
	if err != nil {
		return err
	}
	var edit author.Edit
	if old == nil {
		edit, err = author.New(r.DID(), public)
	} else {
		edit, err = author.Add(old, public)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}

	if err := r.KeepDID(old, edit.Text); err != nil || !edit.Changed {
		return err
	}
	r.did(path, "published the key "+edit.KeyID)
	return atomicfile.Replace(path, old, edit.Text)
}

func (r *initializer) adoptManifest() error {
	file, err := r.readSource()
	if err != nil {
		return err
	}

	// Until there is a release, nothing else would have the manifest after a build.
	kept := r.state(releasedFolder, adoptedName)
	if file.manifest == nil {
		empty := jsondoc.Absent.SetText("specVersion", "1.0").Set("entries", jsondoc.Array()).Indent()
		r.did(file.path, "started an empty manifest")
		return errors.Join(atomicfile.Replace(file.path, nil, empty), r.scratch().Write(kept, empty))
	}
	if !lastSigned(file.manifest).IsZero() {
		kept = r.state(editedFolder, manifestName) // so that its claims carry over too
	}
	r.did(file.path, "adopted, with "+text.Count(len(file.manifest.Entries()), "entry", "entries"))
	return r.scratch().Write(kept, file.data)
}

func (r *initializer) writeConfig() error {
	settings, err := yaml.Marshal(struct {
		Domain string `yaml:"domain"`
		Site   string `yaml:"site"`
		Key    string `yaml:"key,omitempty"`
		SVID   string `yaml:"svid,omitempty"`
		LogKey string `yaml:"log-key,omitempty"`
	}{r.Domain, filepath.ToSlash(r.Site), r.Key, r.Keys.SVID, r.LogKey})
	if err != nil {
		return err
	}
	const heading = "# Settings of ardsign add and ardsign release. Any of their long flags can be a key.\n"
	path := filepath.Join(r.Dir, ConfigFile)
	r.did(path, "wrote the settings")
	return atomicfile.Replace(path, nil, append([]byte(heading), settings...))
}
