package publish

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/didweb/author"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/sign"
	"github.com/ardsign/ardsign/sign/keys"
)

// overlap is how long a replaced key stays listed, for the caches and mirrors that serve what it signed.
const overlap = 7 * 24 * time.Hour

// RotateOptions name the next signing key.
type RotateOptions struct {
	// Key is a reference for [keys.Open]. If it is empty, a key is made.
	Key  string
	Keys keys.Options
	// Stolen removes the keys that are replaced at once.
	Stolen bool
}

// A Rotation says what [Project.Rotate] did.
type Rotation struct {
	// KeyID is the new key's, and Key where it is.
	KeyID string `json:"keyId"`
	Key   string `json:"key"`
	// Replaced lists the ids of the old keys, which stay listed until Until. That is zero if they go at once.
	Replaced []string    `json:"replaced"`
	Until    time.Time   `json:"until,omitzero"`
	Notes    []sign.Note `json:"notes"`
}

// Rotate makes or adopts the key that the next release signs with.
func (p *Project) Rotate(ctx context.Context, network Network, o RotateOptions) (*Rotation, error) {
	if o.Key == "" && strings.Contains(p.key, "://") {
		return nil, problem.BadInput.Errorf("%s names the key %s, which is no file", ConfigFile, p.key).
			WithHint("create the next key there, and name it with %s", option.Key)
	}
	if err := p.checkOutside(o.Key); err != nil {
		return nil, err
	}
	rotation := &Rotation{Key: cmp.Or(o.Key, p.state(signingKey))}
	result, err := p.edit(ctx, network, func(w *workspace) error {
		next, err := w.nextPublicKey(ctx, o)
		if err != nil {
			return err
		}
		if err := w.replaceKeys(ctx, next, o, rotation); err != nil {
			return err
		}
		// The claims come first. A run that is killed after them has made its key, which the next one takes up.
		if _, err := w.save(); err != nil {
			return err
		}
		if err := w.setKeySetting(o.Key); err != nil || o.Key != "" {
			return err
		}
		return w.putKeyInPlace(nextKey, signingKey)
	})
	rotation.Notes = result.Notes
	return rotation, err
}

func (w *workspace) nextPublicKey(ctx context.Context, o RotateOptions) (crypto.PublicKey, error) {
	if o.Key == "" {
		public, _, err := w.makeKey(ctx, nextKey)
		return public, err
	}
	key, err := keys.Open(ctx, o.Key, o.Keys)
	if err != nil {
		return nil, err
	}
	if key.Chain != nil {
		return nil, problem.BadInput.Errorf("an SVID is replaced by its issuer, and is not listed in did.json")
	}
	return key.Signer.Public(), nil
}

// replaceKeys lists next in the claims, in place of the project's signing keys. Any other key stays.
func (w *workspace) replaceKeys(ctx context.Context, next crypto.PublicKey, o RotateOptions, rotation *Rotation) error {
	edit, err := author.New(w.DID(), next)
	if err != nil {
		return err
	}
	if known := w.claims.Key(next); known != nil && !known.Until.IsZero() {
		return problem.Refused.Errorf("%s has been replaced, and cannot be the next key", known.ID)
	}
	signing, err := w.signingKeys(ctx, next)
	if err != nil {
		return err
	}
	w.claims.AddKeys(edit.Document.Keys()...)
	w.claims.KeysEdited = claimsfile.Now()
	rotation.KeyID = w.claims.Key(next).ID
	if !o.Stolen {
		rotation.Until = time.Now().UTC().Add(overlap).Truncate(time.Second)
	}

	var kept []claimsfile.Key
	for _, key := range w.listedKeys(time.Now()) {
		isSigning, wasReplaced := slices.Contains(signing, key), !key.Until.IsZero()
		switch {
		case o.Stolen && (isSigning || wasReplaced):
			rotation.Replaced = append(rotation.Replaced, key.ID)
			continue
		case isSigning:
			rotation.Replaced = append(rotation.Replaced, key.ID)
			key.Until = rotation.Until
		}
		kept = append(kept, key)
	}
	w.claims.Keys = kept
	if o.Stolen {
		return w.unpublish(rotation.Replaced)
	}
	return nil
}

// signingKeys returns the keys that next takes over from: the last release's, and the one that is in use here.
func (w *workspace) signingKeys(ctx context.Context, next crypto.PublicKey) ([]claimsfile.Key, error) {
	others := slices.DeleteFunc(slices.Clone(w.claims.Keys), func(key claimsfile.Key) bool {
		return !key.Until.IsZero() || key.Is(next)
	})
	if len(others) == 0 && w.claims.Key(next) != nil && !exists(w.state(nextKey)) {
		return nil, problem.BadInput.Errorf("%s is the signing key already", w.claims.Key(next).ID).
			WithHint("name another key, or leave out %s to make one", option.Key)
	}
	if len(others) <= 1 {
		return others, nil
	}
	if err := w.askLive(ctx); err != nil {
		return nil, err
	}
	last, _ := w.history.lastKey()
	ref := cmp.Or(w.key, w.state(signingKey))
	if w.key != "" && !strings.Contains(ref, "://") && !filepath.IsAbs(ref) {
		ref = filepath.Join(w.Dir, ref)
	}
	inUse, _ := keys.Public(ctx, ref, keys.Options{}) // a key that is lost is a reason to rotate
	signing := slices.DeleteFunc(others, func(key claimsfile.Key) bool { return !key.Is(last.Public) && !key.Is(inUse) })
	if len(signing) == 0 {
		return nil, problem.BadInput.Errorf("%s lists several keys, and nothing here shows which one signs", w.ClaimsPath()).
			WithHint("delete the one to replace there, and publish the next with ardsign did add")
	}
	return signing, nil
}

// unpublish takes keys out of the site's DID document at once, so that no deployment has them any more.
func (w *workspace) unpublish(ids []string) error {
	path := w.wellKnown(didName)
	old, err := w.readDID(path)
	if old == nil {
		return err
	}
	document := old
	for _, id := range ids {
		if edit, err := author.Remove(document, id, author.RemoveOptions{Force: true}); err == nil {
			document = edit.Text
		}
	}
	return atomicfile.Replace(path, old, document)
}

var keySetting = lazy.Regexp(`(?m)^["']?key["']?[ \t]*:.*\n?`)

// setKeySetting has the configuration name a key, or none. Its other lines stay as they are.
func (w *workspace) setKeySetting(ref string) error {
	if ref == w.key {
		return nil
	}
	path := filepath.Join(w.Dir, ConfigFile)
	old, err := limit.Config.ReadFile(path)
	if err != nil {
		return err
	}
	settings, err := text.Lines(old)
	if err != nil {
		return err
	}
	settings = append(bytes.TrimRight(keySetting().ReplaceAll(settings, nil), "\n"), '\n')
	if ref != "" {
		line, err := yaml.Marshal(map[string]string{"key": ref})
		if err != nil {
			return err
		}
		settings = append(settings, line...)
	}
	var written struct{ Domain, Key string }
	if yaml.Unmarshal(settings, &written) != nil || written.Key != ref || written.Domain != w.Domain {
		w.warnf("%s could not be edited; set its key to %s", path, cmp.Or(ref, w.state(signingKey)))
		return nil
	}
	return atomicfile.Replace(path, old, settings)
}
