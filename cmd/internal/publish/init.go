package publish

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/didweb/author"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/sign"
	"github.com/ardsign/ardsign/sign/keys"
	"github.com/ardsign/ardsign/tlog"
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
	*workspace
	InitOptions
	deployed deployed
	steps    []Step
}

// Init makes the keys, the DID document, the claims and the configuration. It adopts
// what the site has, in its folder or deployed, and overwrites nothing. The
// configuration comes last, so a run that failed or was killed can be repeated.
func (p *Project) Init(ctx context.Context, network Network, o InitOptions) ([]Step, []sign.Note, error) {
	w, err := p.read(network)
	if err != nil {
		return nil, nil, err
	}
	r := &initializer{workspace: w, InitOptions: o}
	err = r.run(ctx)
	return r.steps, r.notes, err
}

func (r *initializer) run(ctx context.Context) error {
	if err := r.check(); err != nil {
		return err
	}
	public, err := r.givenKey(ctx)
	if err != nil {
		return err
	}
	r.deployed, err = r.readDeployed(ctx, r.Key == "" || public != nil)
	if err != nil {
		return err
	}

	unlock, err := r.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := r.startLog(ctx); err != nil {
		return err
	}
	if r.Key == "" {
		var isNew bool
		public, isNew, err = r.makeKey(ctx, signingKey)
		if err != nil {
			return err
		}
		r.didKey(r.state(signingKey), isNew, "the signing key")
	}
	if err := r.publishKey(public); err != nil {
		return err
	}
	if err := r.adoptManifest(); err != nil {
		return err
	}
	if _, err := r.save(); err != nil {
		return err
	}
	r.did(r.ClaimsPath(), "wrote the claims")
	return r.writeConfig()
}

func (r *initializer) didKey(file string, isNew bool, key string) {
	if isNew {
		r.did(file, "made "+key)
	} else {
		r.did(file, "kept "+key)
	}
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

// startLog makes the log's key, unless there is a log to continue.
func (r *initializer) startLog(ctx context.Context) error {
	log, _ := r.logAt(1, "")
	read := readURL(r.Live, r.URL(log.folder))
	signed, err := read(ctx, checkpointName)
	answer, _ := errors.AsType[answer](err)
	ref := cmp.Or(r.LogKey, r.state(logKey))
	dropIfEmpty(r.state(logKey))
	isNew := r.LogKey == "" && !exists(ref)

	// A second log under the deployed one's name could never continue it.
	if vkey, _ := read(ctx, vkeyName); err == nil && isNew && isCheckpointOf(strings.TrimSpace(string(vkey)), signed) {
		r.warnf("%s has a log already, and a domain has one project; if that project is lost, give release the log's key "+
			"or, if that is lost too, run ardsign release --new-log", r.Domain)
		return r.writeVKey(strings.TrimSpace(string(vkey)))
	}
	if isNew {
		if err := r.scratch().Write(r.state(undeployedFile), []byte(answer)); err != nil {
			return err
		}
	}

	// A key that was given may have signed a log already, so release must find that one.
	var key *logkey.Key
	if r.LogKey == "" {
		key, err = r.makeLogKey(ref, log)
	} else {
		key, err = logkey.Read(ref, r.Site)
	}
	if err != nil {
		return err
	}
	r.didKey(ref, isNew, "the log's key")
	return r.writeVKey(key.VKey)
}

func isCheckpointOf(vkey string, signed []byte) bool {
	policy, err := tlog.NewPolicy(vkey)
	if err == nil {
		_, err = policy.Open(signed)
	}
	return err == nil
}

func (r *initializer) writeVKey(vkey string) error {
	path := filepath.Join(r.Dir, VKeyFile)
	if !exists(path) {
		r.did(path, "wrote the log's public key")
		return atomicfile.Replace(path, nil, []byte(vkey+"\n"))
	}
	if written, err := r.readVKey(); err != nil || written != vkey {
		return problem.BadInput.Errorf("%s is not the key of the log in %s", cmp.Or(r.LogKey, r.state(logKey)), path).
			WithHint("name the key that the log was started with")
	}
	return nil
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
