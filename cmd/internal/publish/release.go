package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/lint"
	"github.com/ardsign/ardsign/sign"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/store"
	"github.com/ardsign/ardsign/verify"
)

// ReleaseOptions say how to sign, and how to see the network.
type ReleaseOptions struct {
	// Sign holds the key and the choices of signing. The project sets who signs,
	// the manifest's URL, the previous release, the clock and the client.
	Sign sign.Options
	// LogKey is a file or env://NAME.
	LogKey string
	// Witnesses, if set, names the witnesses that must cosign.
	Witnesses *tlog.Policy

	// Live reaches the site as it is deployed now. Offline says that the user
	// has turned the network off.
	Live    *http.Client
	Offline bool
	// Network returns the verifier's view of the web with maps in place of the site.
	Network func(maps ...fetch.Map) (verify.Options, error)

	// AssumeNewest takes the user's word that no release was made but those of
	// the log at hand, where the deployed log cannot show it.
	AssumeNewest bool
	// DryRun writes nothing and logs nothing. Its signatures are thrown away.
	DryRun bool
}

// A Release says what a run did or, in a dry run, would do.
type Release struct {
	Manifest string `json:"manifest"`
	// Changed is true for a new release, which has a new leaf.
	Changed bool     `json:"changed"`
	Changes []Change `json:"changes"`
	// Restored lists what was missing from the site, and was put back.
	Restored []string `json:"restored"`
	Signer   string   `json:"signer"`
	Entries  int      `json:"entries"`
	Made     int      `json:"signaturesMade"`
	Kept     int      `json:"signaturesKept"`
	// Expires is when the first of the publisher's signatures runs out.
	Expires time.Time `json:"expires,omitzero"`
	Log     string    `json:"log"`
	// Index is the release's leaf. A dry run of a new release has none.
	Index    *uint64        `json:"index,omitempty"`
	Findings []lint.Finding `json:"findings"`
	Notes    []sign.Note    `json:"notes"`
}

// A releaser is one call of [Project.Release].
type releaser struct {
	*Project
	ReleaseOptions
	report *Release

	logKey *logkey.Key
	// ownLog trusts the log's key, and asks for no witness.
	ownLog  *tlog.Policy
	logs    logCopies
	history history

	// before holds the site's well-known files as they were read, nil if absent.
	before map[string][]byte
	// did is the DID document to publish, or nil.
	did []byte
	// missing holds the files to put back in the site, by their paths in it.
	missing map[string][]byte
	// staged sees the site as it is about to be.
	staged verify.Options

	wroteLog bool
}

func (r *releaser) notef(format string, args ...any) {
	r.report.Notes = append(r.report.Notes, sign.Note{Message: fmt.Sprintf(format, args...)})
}

func (r *releaser) warnf(format string, args ...any) {
	r.report.Notes = append(r.report.Notes, sign.Note{Warning: true, Message: fmt.Sprintf(format, args...)})
}

// Release pins, signs, lints and verifies the site, logs it, and writes the
// manifest under both well-known names with its proof. A site that has not
// changed keeps its signatures and its leaf, until they are due for renewal.
//
// Nothing in the site is touched before the release is logged, and then the
// well-known files change together. The report is returned with an error too,
// for its notes and findings.
func (p *Project) Release(ctx context.Context, o ReleaseOptions) (*Release, error) {
	r := &releaser{Project: p, ReleaseOptions: o, report: &Release{Manifest: p.ManifestPath(), Log: p.LogURL()}}
	if err := p.checkStateOutside(); err != nil {
		return r.report, err
	}
	if err := r.openLogKey(); err != nil {
		return r.report, err
	}
	tempParent := "" // the system's, since a dry run writes nothing in the project
	if !o.DryRun {
		unlock, err := p.lock(ctx)
		if err != nil {
			return r.report, err
		}
		defer unlock()
		tempParent = p.state(scratchFolder)
	}
	temp, err := os.MkdirTemp(tempParent, "ardsign")
	if err != nil {
		return r.report, err
	}
	defer os.RemoveAll(temp)
	return r.report, r.run(ctx, temp)
}

func (r *releaser) openLogKey() (err error) {
	r.logKey, err = r.readLogKey(r.LogKey)
	if err != nil {
		return err
	}
	r.ownLog, err = tlog.NewPolicy(r.logKey.VKey)
	return err
}

func (r *releaser) run(ctx context.Context, temp string) (err error) {
	r.logs, err = r.findLog(ctx)
	if err != nil {
		return err
	}
	appendErr := r.mayAppend(r.logs)
	if r.logs.newest == nil && appendErr != nil {
		return appendErr
	}
	r.history, err = r.readHistory(ctx, r.logs.newest)
	if err != nil {
		return fmt.Errorf("%s: %w", r.logs.newest.place, err)
	}

	source, err := r.gather(ctx)
	if err != nil {
		return err
	}
	if err := r.stage(temp); err != nil {
		return err
	}
	m, err := r.sign(ctx, source)
	if err != nil {
		return err
	}
	if err := r.check(ctx, m); err != nil {
		return err
	}

	// A copy of the log that may be behind can still prove an old release, but takes no new leaf.
	if r.report.Changed && appendErr != nil {
		return appendErr
	}
	if r.report.Changed && r.logs.live == nil {
		if err := r.checkLiveManifest(ctx); err != nil {
			return err
		}
		if r.logs.outage != nil || r.history.last != nil {
			r.notef("the deployed log could not be compared, so deploy this only if no other machine has released since")
		}
	}
	if r.DryRun {
		return nil
	}

	if appendErr == nil && !r.isWorkingLogNewest() {
		if err := r.importLog(ctx); err != nil {
			return err
		}
	}
	proof, err := r.prove(ctx, m)
	if err != nil {
		return err
	}
	return r.write(m, proof, appendErr == nil || r.isWorkingLogNewest())
}

// isWorkingLogNewest reports whether the state's log can be appended to as it
// is. A cache that drops dot-folders leaves one that cannot.
func (r *releaser) isWorkingLogNewest() bool {
	return r.logs.working != nil && r.logs.working == r.logs.newest && exists(r.state(workingLog, ".state"))
}

// sign returns the release, and fills in how it differs from the last one.
func (r *releaser) sign(ctx context.Context, source *catalog.Manifest) (*catalog.Manifest, error) {
	o := r.Sign
	if o.Chain == nil {
		o.DID = r.DID()
	}
	o.URL = r.wellKnownURL(manifestName)
	o.HTTPClient, o.Resolver, o.Now = r.staged.HTTPClient, r.staged.Resolver, r.staged.Now

	// A checkout without did.json gets it from the newest leaf. So each change
	// to it is a release, or a key that was removed would come back.
	var keyChanges []Change
	if r.history.did != nil && o.Chain == nil {
		var err error
		keyChanges, err = didChanges(r.history.did, r.did)
		if err != nil {
			return nil, err
		}
	}
	source, err := r.describe(source, len(keyChanges) > 0)
	if err != nil {
		return nil, err
	}

	result, err := sign.Manifest(ctx, source, o)
	if err != nil {
		return nil, InFile(r.ManifestPath(), err)
	}
	m, err := catalog.Parse(result.Text)
	if err != nil {
		return nil, err
	}

	report := r.report
	report.Notes = append(report.Notes, result.Notes...)
	report.Signer, report.Entries = result.Signer, result.Entries
	report.Made, report.Kept = result.Made, result.Kept
	report.Expires = r.firstExpiry(m)
	report.Changed = r.history.last == nil || !isSameRelease(m, r.history.last)
	if !report.Changed {
		report.Index = new(r.history.index)
		return r.asReleased(m), nil
	}
	report.Changes = Changes(r.history.last, m)
	if len(keyChanges) > 0 && len(report.Changes) == 1 && report.Changes[0].Kind == "renewed" {
		report.Changes = nil
	}
	report.Changes = append(report.Changes, keyChanges...)
	return m, nil
}

// describe names the log in the manifest's root, and may remove its snapshot so that it gets a new one.
func (r *releaser) describe(m *catalog.Manifest, mustSignAnew bool) (*catalog.Manifest, error) {
	root := jsondoc.Of(m)
	extensions := root.Get("extensions")
	if extensions == "" || extensions.IsObject() { // signing says what is wrong with any other
		log := extensions.Get(claims.LogExtension).SetText("url", r.LogURL()).SetText("vkey", r.logKey.VKey)
		root = root.Set("extensions", extensions.Set(claims.LogExtension, log))
	}
	if mustSignAnew {
		root = claims.Unsign(root)
	}
	return withRoot(m, root)
}

// withRoot returns m with an edited root, in the layout that it had.
func withRoot(m *catalog.Manifest, root jsondoc.Value) (*catalog.Manifest, error) {
	text, err := jsondoc.Document{Text: m.Text(), Root: jsondoc.Of(m)}.Render(root)
	if err != nil {
		return nil, err
	}
	return catalog.Parse(text)
}

func isSameRelease(a, b *catalog.Manifest) bool {
	x, errA := a.Digest()
	y, errB := b.Digest()
	return errA == nil && errB == nil && x == y
}

// prove returns the proof of m, and logs m first if it is new.
func (r *releaser) prove(ctx context.Context, m *catalog.Manifest) ([]byte, error) {
	policy, err := cmp.Or(r.Witnesses, new(tlog.Policy)).WithLog(r.logKey.VKey)
	if err != nil {
		return nil, err
	}
	if r.report.Changed {
		return r.appendToLog(ctx, m)
	}

	// The proof that is there stays, since its cosignatures are the earliest.
	proof := r.before[manifestName+claims.ProofSuffix]
	if _, err := policy.VerifyProof(proof, m); err == nil {
		return proof, nil
	}
	proof, err = r.logs.newest.reader().Proof(ctx, r.logs.newest.checkpoint, r.history.index)
	if err != nil {
		return nil, err
	}
	if _, err := policy.VerifyProof(proof, m); err == nil {
		return proof, nil
	}

	// The witnesses are new. Appending a release again adds no leaf, and asks them.
	if err := r.mayAppend(r.logs); err != nil {
		return nil, err
	}
	return r.appendToLog(ctx, m)
}

// appendToLog returns a proof that the log has verified as a consumer will.
func (r *releaser) appendToLog(ctx context.Context, m *catalog.Manifest) ([]byte, error) {
	options := store.Options{Key: r.logKey.Private(), Witnesses: r.Witnesses, Verify: r.staged}
	log, err := store.Open(ctx, r.state(workingLog), options)
	if err != nil {
		return nil, err
	}
	artifacts, _ := evidence.LocalArtifacts(ctx, r.staged.HTTPClient, m)
	receipt, err := log.Append(ctx, m, artifacts)
	if err := errors.Join(err, log.Close()); err != nil {
		return nil, err
	}
	r.report.Index = new(receipt.Index)
	return receipt.Proof, nil
}

// InFile names the file in an error about its content, or in each that was joined.
func InFile(path string, err error) error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return fmt.Errorf("%s: %w", path, err)
	}
	var errs []error
	for _, err := range joined.Unwrap() {
		errs = append(errs, InFile(path, err))
	}
	return errors.Join(errs...)
}
