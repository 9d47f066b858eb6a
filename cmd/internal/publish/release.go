package publish

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/lint"
	"github.com/ardsign/ardsign/sign"
	"github.com/ardsign/ardsign/tlog"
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
	// logKey is nil in a check, unless that starts a new log.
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
	return r.write(m, proof)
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
		if err := r.migrate(ctx); err != nil {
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

	source, err = r.withoutDropped(ctx, source)
	if err != nil {
		return nil, err
	}
	source, err = r.renumberSettings(source)
	if err != nil {
		return nil, err
	}
	m, err = r.sign(ctx, source)
	if err != nil {
		return nil, err
	}
	if err := r.checkSecrets(ctx, m); err != nil {
		return nil, err
	}
	if err := r.checkOutdated(ctx, m); err != nil {
		return nil, err
	}
	if err := r.check(ctx, m); err != nil {
		return nil, err
	}
	if err := r.checkSettings(ctx, m); err != nil {
		return nil, err
	}
	if err := r.checkNotBehind(ctx, m); err != nil {
		return nil, err
	}
	if err := r.checkDeployed(ctx, m); err != nil {
		return nil, err
	}
	r.warnOfUnused(m)
	r.warnOfLapses(m)
	return r.compare(m)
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
