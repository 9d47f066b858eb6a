package publish

import (
	"context"
	"crypto"
	"fmt"
	"slices"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/didweb/author"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jws"
)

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

// keysIn returns the keys of a DID document. What is none has none.
func keysIn(document []byte) []didweb.Key {
	doc, err := didweb.ParseDocument(document)
	if err != nil {
		return nil
	}
	return doc.Keys()
}

func hasKey(keys []didweb.Key, key didweb.Key) bool {
	return slices.ContainsFunc(keys, func(other didweb.Key) bool { return other.Thumbprint == key.Thumbprint })
}

func (p *Project) siteKeys() ([]didweb.Key, error) {
	document, err := p.readDID(p.wellKnown(didName))
	return keysIn(document), err
}

// followKeys makes the same change to the claims as an edit has made to did.json.
func (w *workspace) followKeys(before, after []didweb.Key) {
	for _, key := range before {
		if !hasKey(after, key) {
			w.claims.RemoveKey(key.Public)
			w.claims.KeysEdited = claimsfile.Now()
		}
	}
	for _, key := range after {
		if !hasKey(before, key) {
			w.claims.AddKeys(key)
			w.claims.KeysEdited = claimsfile.Now()
		}
	}
}

// lastKey returns the key that signed the last release, if a DID did.
func (h history) lastKey() (key didweb.Key, found bool) {
	if h.last == nil {
		return key, false
	}
	signature, err := jws.Parse(claims.Snapshot(h.last).JWS)
	for _, key := range keysIn(h.did) {
		if err == nil && key.ID == signature.Kid {
			return key, true
		}
	}
	return key, false
}

// listedKeys returns the keys that did.json is to authorize. One that has a successor
// stays for a release after its last, so that a cached manifest still verifies.
func (w *workspace) listedKeys(now time.Time) []claimsfile.Key {
	last, _ := w.history.lastKey()
	return slices.DeleteFunc(slices.Clone(w.claims.Keys), func(key claimsfile.Key) bool {
		return !key.Until.IsZero() && now.After(key.Until) && !key.Is(last.Public)
	})
}

// composeDID returns the DID document to publish, or nil. Its keys are those of
// the claims file, and all else is as the site or the last release has it.
func (r *releaser) composeDID(ctx context.Context, now time.Time) ([]byte, error) {
	document, err := r.readDID(r.wellKnown(didName))
	if err != nil {
		return nil, err
	}
	if document != nil {
		if err := r.checkSiteKeys(ctx, keysIn(document)); err != nil {
			return nil, err
		}
	} else if document = r.history.did; document == nil {
		document = r.unreleased.files[firstDID]
	}

	listed := r.listedKeys(now)
	for _, key := range listed {
		public, _ := key.Public() // the claims file has checked it
		document, err = withKey(document, r.DID(), public)
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", r.ClaimsPath(), key.ID, err)
		}
	}
	for _, key := range keysIn(document) {
		isListed := slices.ContainsFunc(listed, func(k claimsfile.Key) bool { return k.Is(key.Public) })
		if isListed || !hasKey(keysIn(document), key) {
			continue
		}
		edit, err := author.Remove(document, key.ID, author.RemoveOptions{Force: true})
		if err != nil {
			return nil, err
		}
		document = edit.Text
	}
	return r.inLayout(didName, document), r.checkRemovedKeys(ctx, keysIn(document))
}

// withKey returns a DID document, which may be nil, with a key in it.
func withKey(document []byte, did string, public crypto.PublicKey) ([]byte, error) {
	if document == nil {
		edit, err := author.New(did, public)
		return edit.Text, err
	}
	if doc, err := didweb.ParseDocument(document); err == nil {
		if _, found := doc.Find(public); found {
			return document, nil
		}
	}
	edit, err := author.Add(document, public)
	return edit.Text, err
}

// checkSiteKeys refuses a change of keys that was made in did.json alone, and would be undone.
func (r *releaser) checkSiteKeys(ctx context.Context, inSite []didweb.Key) error {
	path := r.wellKnown(didName)
	for _, key := range inSite {
		if r.claims.Key(key.Public) != nil {
			continue
		}
		wasReleased, err := r.history.hasAuthorized(ctx, key)
		if err != nil {
			return err
		}
		if !wasReleased && !hasKey(keysIn(r.unreleased.files[firstDID]), key) {
			return problem.Refused.Errorf("%s authorizes %s, which %s does not list", path, key.ID, claimsfile.Name).
				WithHint("if the key is yours, publish it with ardsign did add; if not, take it out")
		}
	}

	// A site that is as the last release left it has had no build that could have dropped a key.
	source, last := r.source.manifest, r.history.last
	isInPlace := source != nil && last != nil && lastSigned(source).Equal(lastSigned(last))
	for _, key := range keysIn(r.history.did) {
		if hasKey(inSite, key) || r.claims.Key(key.Public) == nil {
			continue
		}
		if isInPlace {
			return problem.Refused.Errorf("%s was taken out of %s, but %s decides the keys", key.ID, path, claimsfile.Name).
				WithHint("to remove the key, delete it there too; to keep it, delete did.json, which is then put back")
		}
		r.notef("%s lacks %s, which is put back; to remove a key, delete it from %s", path, key.ID, claimsfile.Name)
	}
	return nil
}

// checkRemovedKeys refuses to authorize again a key that a release has removed.
// It may have been stolen, and an old checkout still has it.
func (r *releaser) checkRemovedKeys(ctx context.Context, keys []didweb.Key) error {
	lastKeys := keysIn(r.history.did)
	for _, key := range keys {
		if r.AssumeNewest || hasKey(lastKeys, key) {
			continue
		}
		wasReleased, err := r.history.hasAuthorized(ctx, key)
		if err != nil {
			return err
		}
		if wasReleased {
			return problem.Refused.Errorf("%s lists %s, which an earlier release removed", r.ClaimsPath(), key.ID).
				WithHint("update this checkout, or delete the key there; to trust it again, use %s", option.AssumeNewest)
		}
	}
	return nil
}

// checkSigningKey refuses a key that rotate has replaced, as in a pipeline whose secret
// is still the old one. But a new log is named by the key that consumers know, while that is listed.
func (r *releaser) checkSigningKey() error {
	if r.Sign.Key == nil || r.Sign.Chain != nil {
		return nil
	}
	key := r.claims.Key(r.Sign.Key.Public())
	last, hasLast := r.history.lastKey()
	opensLog := hasLast && r.history.newest().log != r.log()
	switch {
	case key == nil, opensLog && key.Is(last.Public):
	case opensLog && r.claims.Key(last.Public) != nil:
		return problem.Refused.Errorf("consumers accept a new log only from the key that they know, %s", last.ID).
			WithHint("sign this one release with it, by %s; if it is lost too, delete it from %s", option.Key, claimsfile.Name)
	case opensLog:
		r.warnf("both keys are new, which to a consumer is a takeover until it runs ardsign forget %s", r.Domain)
	case !key.Until.IsZero():
		return problem.Refused.Errorf("%s has a successor, and signs no more", key.ID).
			WithHint("give %s the key that ardsign rotate made or adopted; in a pipeline, update its secret", option.Key)
	}
	return nil
}
