package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
)

// To append to a copy of a log that is behind signs a fork, which every monitor
// reports and nobody can take back. The functions here decide whether the newest
// copy that was found is known to be the newest there is.

// checkOneLog refuses copies and proofs that are not of one log.
func (r *releaser) checkOneLog(ctx context.Context, log *projectLog) error {
	local := []*logCopy{log.cache}
	var live []*logCopy
	for _, name := range []string{manifestName, catalogName} {
		local = append(local, log.inProof(r.wellKnown(""), r.before[name+claims.ProofSuffix]))
		live = append(live, log.inProof(r.URL(wellKnown), r.deployed[name+claims.ProofSuffix]))
	}

	// A release that lost the race to git is in the cache alone, and was never deployed.
	if errors.Is(areOneLog(ctx, log.cache, log.site), tlog.ErrInconsistent) {
		r.warnf("%s holds a release that %s does not continue, so it is dropped", log.cacheDir, log.site.place)
		log.cache, local = nil, nil
		log.chooseNewest()
	}
	for _, c := range slices.Concat([]*logCopy{log.site, log.live}, local, live) {
		if err := r.checkHolds(ctx, log, c); err != nil {
			return err
		}
	}
	return nil
}

// areOneLog checks that the longer of two copies begins with the shorter. Either may be nil.
func areOneLog(ctx context.Context, a, b *logCopy) error {
	if a == nil || b == nil {
		return nil
	}
	if a.checkpoint.Size > b.checkpoint.Size {
		a, b = b, a
	}
	return b.reader().Consistent(ctx, a.checkpoint, b.checkpoint)
}

// inProof returns the checkpoint in a manifest's proof, or nil. It shows how far
// the log has come even where a build or a deployment has dropped its folder.
func (log *projectLog) inProof(place string, proof []byte) *logCopy {
	proof, _ = text.Lines(proof) // what cannot be decoded holds no checkpoint
	_, signed, _ := bytes.Cut(proof, []byte("\n\n"))
	checkpoint, err := log.policy.Open(signed)
	if err != nil {
		return nil
	}
	return &logCopy{place: "the proof in " + place, checkpoint: checkpoint}
}

// checkHolds refuses unless the newest copy begins with all that other has.
func (r *releaser) checkHolds(ctx context.Context, log *projectLog, other *logCopy) error {
	newest := log.newest
	if other == nil || other == newest {
		return nil
	}
	if newest == nil || newest.checkpoint.Size < other.checkpoint.Size {
		return problem.Refused.Errorf("%s shows a log of %s, and no copy of that is to be found, so a release would fork it",
			other.place, text.Count(other.checkpoint.Size, "leaf", "leaves")).
			WithHint("put the newest copy of the log in %s", r.inSite(log.folder))
	}
	err := newest.reader().Consistent(ctx, other.checkpoint, newest.checkpoint)
	if errors.Is(err, tlog.ErrInconsistent) {
		return problem.Refused.Errorf("the log has forked: %s and %s hold different releases", newest.place, other.place).
			WithHint("only the deployed log can go on; if the other was never deployed, delete %s, %s and the proofs in %s",
				log.cacheDir, r.inSite(log.folder), r.wellKnown(""))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", newest.place, err)
	}
	return nil
}

// isUndeployed reports whether the log was started here, and has never been seen
// deployed. It also returns how the site answered for the log before there was one.
func (r *releaser) isUndeployed() (bool, answer) {
	data, err := os.ReadFile(r.state(undeployedFile))
	// Format 2 kept no such record, and took its working log's word.
	isFormat2 := r.claimsRead == nil && r.log().cache != nil
	// A release on another machine has removed what init left for the first.
	isUnreleased := r.log().cache != nil || r.unreleased.files[firstManifest] != nil
	return (err == nil || isFormat2) && isUnreleased && r.log().newest == r.log().cache, answer(data)
}

// mayAppend says why the newest copy that was found might not be the newest there is.
// Once a log has been deployed, only that log shows it.
func (r *releaser) mayAppend() error {
	log := r.log()
	isUndeployed, answerThen := r.isUndeployed()
	isEmpty := log.newest == nil || log.newest.checkpoint.Size == 0
	// A new domain may not answer yet, and its host may have a way of its own to say "no such file".
	isAsAtInit := log.answer == answerThen && (log.outage == nil || log.isSilent()) || fetch.IsNoSuchHost(log.outage)
	// A new log lies inside the folder of the one before it.
	isFormerServed := len(r.logs) > 1 && r.logs[len(r.logs)-2].live != nil && r.deployed[manifestName] != nil
	switch {
	case log.live != nil:
		return nil
	case r.AssumeNewest && (log.newest != nil || log.outage == nil):
		return nil

	// To go offline is the user's own choice, on the machine where the releases are made.
	case r.Offline && log.isSilent() && (log.cache != nil || isUndeployed || r.Check):
		return nil
	case isUndeployed && log.answer == notFound, isUndeployed && isEmpty && isAsAtInit:
		return nil
	case isFormerServed && log.outage == nil:
		return nil
	case r.NewLog && isEmpty: // [releaser.checkFormerLogs] has asked for the log before it
		return nil
	case r.Check && log.answer == notFound && log.newest == nil:
		r.notef("no log is deployed, so a first release from a fresh checkout needs %s", option.AssumeNewest)
		return nil
	}

	kind := problem.Unavailable
	if log.outage == nil {
		kind = problem.Refused
	}
	failure := kind.Errorf("the log at %s cannot be read, so a release might fork it: %w",
		r.URL(log.folder), log.absence())
	if isEmpty {
		return failure.WithHint("try again, or put the newest copy in %s; if this is the very first release, use %s",
			r.inSite(log.folder), option.AssumeNewest)
	}
	return failure.WithHint("try again, and let this machine through any bot filter; "+
		"if no release was made since %s was written, use %s", log.newest.place, option.AssumeNewest)
}

// mayRepeat reports whether a run that adds no leaf can do without the deployed log.
// Behind a filter or in an outage it cannot: its site may be an old one, which a pipeline would then deploy.
func (r *releaser) mayRepeat() bool {
	log := r.log()
	isUndeployed, _ := r.isUndeployed()
	return log.newest != nil && (r.Offline || log.answer == notFound || isUndeployed && log.isSilent())
}
