package publish

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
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
	// the manifest's URL, the previous release and the client.
	Sign sign.Options
	// LogKey is a file or env://NAME. Empty is the key that init made.
	LogKey string
	// Witnesses, if set, names the witnesses that must cosign.
	Witnesses *tlog.Policy
	// View returns the verifier's view of the web with maps in place of the site.
	View func(maps ...fetch.Map) (verify.Options, error)

	// AssumeNewest takes the user's word that no release was made but those of
	// the log at hand, where the deployed log cannot show it.
	AssumeNewest bool
	// Revert releases a source that undoes what has been released or deployed.
	Revert bool
	// NewLog starts another log, for want of the present one's key.
	NewLog bool
	// DryRun writes nothing and logs nothing. Its signatures are thrown away.
	DryRun bool
	// Check is a DryRun that needs neither key.
	Check bool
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
	*workspace
	ReleaseOptions
	report *Release
	// temp is a folder that lasts as long as the run.
	temp string
	// logKey is nil in a check, and in a dry run that would start a new log.
	logKey *logkey.Key

	// before holds the site's well-known files as they were read, nil if absent.
	before   map[string][]byte
	deployed deployed
	source   manifestFile
	// did is the DID document to publish, or nil.
	did []byte
	// missing holds the files to put back in the site, by their paths in it.
	missing map[string][]byte
	// staged sees the site as it is about to be.
	staged verify.Options
}

// Release pins, signs, lints and verifies the site, logs it, and writes the
// manifest under both well-known names with its proof. A site that has not
// changed keeps its signatures and its leaf, until they are due for renewal.
//
// Nothing in the site is touched before the release is logged, and then the
// well-known files change together. The report is returned with an error too,
// for its notes and findings.
func (p *Project) Release(ctx context.Context, network Network, o ReleaseOptions) (*Release, error) {
	o.DryRun = o.DryRun || o.Check
	r := &releaser{ReleaseOptions: o, report: &Release{Manifest: p.ManifestPath()}}
	tempParent := "" // the system's, since a dry run writes nothing in the project
	if !o.DryRun {
		unlock, err := p.lock(ctx)
		if err != nil {
			return r.report, err
		}
		defer unlock()
		tempParent = p.state(scratchFolder)
	}
	var err error
	r.temp, err = os.MkdirTemp(tempParent, "ardsign")
	if err != nil {
		return r.report, err
	}
	defer os.RemoveAll(r.temp)

	r.workspace, err = p.read(network)
	if err != nil {
		return r.report, err
	}
	err = r.run(ctx)
	r.report.Notes = r.notes
	return r.report, err
}

func (r *releaser) run(ctx context.Context) error {
	appendErr, err := r.readPast(ctx)
	if err != nil {
		return err
	}
	m, err := r.make(ctx)
	if err != nil {
		return err
	}

	// A copy of the log that may be behind can still prove an old release, but takes no new leaf.
	if r.report.Changed && appendErr != nil {
		return appendErr
	}
	r.noteWhatToDeploy()
	if r.DryRun {
		return nil
	}
	if err := r.saveSource(ctx, appendErr == nil); err != nil {
		return err
	}
	proof, err := r.prove(ctx, m, appendErr)
	if err != nil {
		return err
	}
	return r.write(m, proof, appendErr == nil || r.log().newest == r.log().cache)
}

// readPast reads the logs and the deployed site. appendErr says why no leaf may be added.
func (r *releaser) readPast(ctx context.Context) (appendErr, err error) {
	r.before = map[string][]byte{}
	for _, name := range wellKnownFiles {
		r.before[name], err = readIfPresent(r.wellKnown(name), limit.Manifest)
		if err != nil {
			return nil, err
		}
	}
	if err := r.openLogs(ctx); err != nil {
		return nil, err
	}
	r.report.Log = r.URL(r.log().folder)
	r.deployed, err = r.readDeployed(ctx, r.Sign.Chain == nil && (!r.Check || len(r.claims.Keys) > 0))
	if err != nil {
		return nil, err
	}
	for _, log := range r.logs {
		if err := r.findCopies(ctx, log, true); err != nil {
			return nil, err
		}
		if err := r.checkOneLog(ctx, log); err != nil {
			return nil, err
		}
	}
	if err := r.checkFormerLogs(); err != nil {
		return nil, err
	}
	appendErr = r.mayAppend()
	if appendErr != nil && !r.mayRepeat() {
		return nil, appendErr
	}

	if err := r.readHistory(ctx); err != nil {
		return nil, err
	}
	if r.claimsRead == nil {
		if err := r.migrate(); err != nil {
			return nil, err
		}
	}
	for _, log := range r.logs {
		if err := r.fetchLog(ctx, log); err != nil {
			return nil, err
		}
	}
	return appendErr, nil
}

// make returns the release, signed and checked, and reports how it differs from the last one.
func (r *releaser) make(ctx context.Context) (m *catalog.Manifest, err error) {
	r.source, err = r.readSource()
	if err != nil {
		return nil, err
	}
	if err := r.checkOtherName(); err != nil {
		return nil, err
	}
	source, err := r.entriesOf(ctx, r.source)
	if err != nil {
		return nil, err
	}
	if r.source.manifest == nil && r.history.last == nil && len(source.Entries()) == 0 {
		return nil, r.noManifest()
	}
	r.did, err = r.composeDID(ctx, r.Sign.Now())
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(r.checkSigningKey(), r.checkWithdrawals(ctx, source)); err != nil {
		return nil, err
	}

	m, err = r.sign(ctx, source)
	if err != nil {
		return nil, err
	}
	if err := r.checkSecrets(ctx, m); err != nil {
		return nil, err
	}
	if err := r.check(ctx, m); err != nil {
		return nil, err
	}
	if err := r.checkNotBehind(ctx, m); err != nil {
		return nil, err
	}
	if err := r.checkDeployed(ctx, m); err != nil {
		return nil, err
	}
	r.warnOfUnused(m)
	return r.compare(m)
}

// sign returns the source with its claims, signed.
func (r *releaser) sign(ctx context.Context, source *catalog.Manifest) (*catalog.Manifest, error) {
	o, did := r.Sign, r.did
	var standIn standIn
	if r.Check {
		var err error
		standIn, err = r.newStandIn()
		if err != nil {
			return nil, err
		}
		o.Key, o.Chain, did = standIn.key, standIn.chain, standIn.did
		r.Sign.Chain = o.Chain
	}
	signer := r.DID()
	if o.Chain == nil {
		o.DID = signer
	} else if len(o.Chain[0].URIs) > 0 {
		signer = o.Chain[0].URIs[0].String()
	}

	r.recordContributions(source, append(r.signersOf(source, r.history.last), signer))
	m, err := r.compose(source, signer)
	if err == nil {
		m, err = r.describe(m)
	}
	if err != nil {
		return nil, InFile(r.source.path, err)
	}
	r.missing = r.findMissing(ctx, m)
	r.staged, err = r.stage(did)
	if err != nil {
		return nil, err
	}
	standIn.trust(&r.staged)

	o.URL = r.wellKnownURL(manifestName)
	o.HTTPClient, o.Resolver = r.staged.HTTPClient, r.staged.Resolver
	if workload := r.history.lastWorkload(); workload != "" {
		o.SPIFFEIDs = append(slices.Clone(o.SPIFFEIDs), workload)
	}
	result, err := sign.Manifest(ctx, m, o)
	if err != nil {
		return nil, InFile(r.source.path, err)
	}
	r.notes = append(r.notes, result.Notes...)
	r.report.Signer, r.report.Entries = result.Signer, result.Entries
	if !r.Check {
		r.report.Made, r.report.Kept = result.Made, result.Kept
	}
	m, err = catalog.Parse(result.Text)
	if err == nil && o.Repin {
		r.followRepin(m)
	}
	return m, err
}

// describe names the logs in the manifest's root.
func (r *releaser) describe(m *catalog.Manifest) (*catalog.Manifest, error) {
	var former []jsondoc.Value
	for _, log := range r.logs[:len(r.logs)-1] {
		if log.newest != nil {
			former = append(former, jsondoc.Absent.SetText("url", r.URL(log.folder)).SetText("vkey", log.vkey))
		}
	}
	root := claims.WithRestored(jsondoc.Of(m), nil) // the claims file has them
	extensions := root.Get("extensions")
	log := extensions.Get(claims.LogExtension).SetText("url", r.report.Log).SetText("vkey", r.log().vkey)
	if list := jsondoc.Array(former...).OrAbsent(); !jsondoc.Equal(log.Get("former"), list) {
		log = log.Set("former", list)
	}
	root = root.Set("extensions", extensions.Set(claims.LogExtension, log))

	// A checkout without did.json gets it from the newest leaf, so each change to it
	// is a release. A snapshot that holds no signature still dates the next.
	if r.hasNewDID() {
		root = root.Set("signature", root.Get("signature").Without("jws"))
	}
	return withRoot(m, root)
}

func (r *releaser) hasNewDID() bool {
	return r.history.did != nil && r.Sign.Chain == nil && !isSameJSON(r.history.did, r.did)
}

// compare reports how m differs from the last release. If it does not, it returns m with the bytes that it had.
func (r *releaser) compare(m *catalog.Manifest) (*catalog.Manifest, error) {
	report, last := r.report, r.history.last
	report.Expires = r.firstExpiry(m)
	report.Changed = last == nil || !isSameRelease(m, last)
	if report.Changed {
		report.Changes = Changes(last, m)
	}
	isRenewal := len(report.Changes) == 1 && report.Changes[0].Kind == "renewed"
	if r.hasNewDID() {
		keyChanges, err := didChanges(r.history.did, r.did)
		if err != nil {
			return nil, err
		}
		if isRenewal {
			report.Changes = nil
		}
		report.Changes = append(report.Changes, keyChanges...)
	} else if r.Check && isRenewal && !r.isDue(last) {
		report.Changed, report.Changes, report.Expires = false, nil, r.firstExpiry(last)
	}
	if report.Changed {
		return m, nil
	}
	report.Index = new(r.history.newest().index)
	return catalog.Parse(r.inLayout(manifestName, []byte(m.Text())))
}

func isSameRelease(a, b *catalog.Manifest) bool {
	x, errA := a.Digest()
	y, errB := b.Digest()
	return errA == nil && errB == nil && x == y
}

// noteWhatToDeploy says what the deployed log could not show, or shows to be missing there.
func (r *releaser) noteWhatToDeploy() {
	log := r.log()
	switch {
	case log.live == nil && r.report.Changed && len(r.logs) == 1 && (log.outage != nil || r.history.last != nil):
		r.notef("the deployed log could not be compared, so deploy this only if no other machine has released since")
	case log.live != nil && !r.report.Changed && log.live.checkpoint.Size < log.newest.checkpoint.Size:
		r.notef("the deployed site is behind the last release, so deploy this one")
	}
}

// saveSource writes what the run has changed of the committed files, and readies the cache.
func (r *releaser) saveSource(ctx context.Context, mayAppend bool) error {
	isUndeployed, answerThen := r.isUndeployed()
	wasMigrated := r.claimsRead == nil
	changed, err := r.save()
	if err != nil {
		return err
	}
	if changed && !wasMigrated {
		r.notef("%s has changed; commit it", r.ClaimsPath())
	}
	if err := r.saveNewLog(); err != nil {
		return err
	}

	if isUndeployed && r.log().live == nil {
		err = r.scratch().Write(r.state(undeployedFile), []byte(answerThen))
	} else {
		err = os.RemoveAll(r.state(undeployedFile))
	}
	// A copy of the log that may be behind must not become this machine's cache.
	for _, log := range r.logs {
		if err == nil && mayAppend {
			err = r.cacheLog(ctx, log)
		}
	}
	return err
}

// prove returns the proof of m, and logs m first if it is new.
func (r *releaser) prove(ctx context.Context, m *catalog.Manifest, appendErr error) ([]byte, error) {
	log := r.log()
	policy, err := cmp.Or(r.Witnesses, new(tlog.Policy)).WithLog(log.vkey)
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
	proof, err = log.newest.reader().Proof(ctx, log.newest.checkpoint, *r.report.Index)
	if err != nil {
		return nil, err
	}
	if _, err := policy.VerifyProof(proof, m); err == nil {
		return proof, nil
	}

	// The witnesses are new. Appending a release again adds no leaf, and asks them.
	if appendErr != nil {
		return nil, appendErr
	}
	return r.appendToLog(ctx, m)
}

// appendToLog returns a proof that the log has verified as a consumer will.
func (r *releaser) appendToLog(ctx context.Context, m *catalog.Manifest) ([]byte, error) {
	options := store.Options{Key: r.logKey.Private(), Witnesses: r.Witnesses, Verify: r.staged}
	log, err := store.Open(ctx, r.log().cacheDir, options)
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
