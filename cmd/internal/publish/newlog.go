package publish

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/log/logkey"
)

// openLogs names the project's logs, and reads the key of the present one.
func (r *releaser) openLogs(ctx context.Context) error {
	vkey, err := r.readVKey()
	if err != nil {
		return err
	}
	switch {
	case r.NewLog:
		vkey, err = r.startLog(ctx, vkey)
	case !r.Check:
		vkey, err = r.readLogKey(vkey)
	case vkey == "":
		err = problem.BadInput.Errorf("there is no %s here", VKeyFile).WithHint("commit the file that ardsign init wrote")
	}
	if err != nil {
		return err
	}
	return r.nameLogs(vkey)
}

// readLogKey refuses the key of any log but that of vkey, which may be "". It returns the key's public half.
func (r *releaser) readLogKey(vkey string) (string, error) {
	ref, err := r.logKeyRef(r.LogKey)
	if err != nil {
		return "", err
	}
	r.logKey, err = logkey.Read(ref, r.Site)
	if err != nil {
		return "", err
	}
	if vkey != "" && vkey != r.logKey.VKey {
		return "", problem.BadInput.Errorf("%s is not the key of the log in %s", ref, VKeyFile).
			WithHint("name the key that the log was started with or, if that is lost, use %s", option.NewLog)
	}
	return r.logKey.VKey, nil
}

// startLog makes the log of vkey a former one, and returns the public key of the next.
// Nothing but that key is written until the release has passed its checks.
func (r *releaser) startLog(ctx context.Context, vkey string) (string, error) {
	if vkey == "" {
		return "", problem.BadInput.Errorf("there is no %s here, so there is no log to follow", VKeyFile).
			WithHint("restore it; the site serves a copy as %s/%s", logFolder, vkeyName)
	}
	if _, err := r.readLogKey(vkey); err == nil {
		return vkey, r.checkUnused(ctx, vkey)
	}
	if !slices.Contains(r.claims.FormerLogs, vkey) {
		r.claims.FormerLogs = append(r.claims.FormerLogs, vkey)
	}
	if len(r.claims.FormerLogs) > limit.FormerLogs.Max {
		return "", limit.FormerLogs.Exceeded()
	}
	next, _ := r.logAt(len(r.claims.FormerLogs)+1, "")
	ref := cmp.Or(r.LogKey, r.state(nextLogKey))
	// A run that was killed may have put its key in place, and not yet its public key.
	if r.LogKey == "" && r.logKey != nil && r.logKey.Name() == r.Domain+"/"+next.folder {
		ref = r.state(logKey)
	} else if r.DryRun {
		ref = filepath.Join(r.temp, nextLogKey)
	}
	var err error
	r.logKey, err = r.makeLogKey(ref, next)
	if err != nil {
		return "", err
	}
	if slices.Contains(r.claims.FormerLogs, r.logKey.VKey) {
		return "", problem.BadInput.Errorf("%s is the key of a former log", ref).
			WithHint("leave out %s, and a key is made", option.LogKey)
	}
	return r.logKey.VKey, nil
}

// checkUnused lets a run finish the new log that an earlier one began. A log that has a release goes on.
func (r *releaser) checkUnused(ctx context.Context, vkey string) error {
	if err := r.nameLogs(vkey); err != nil {
		return err
	}
	if err := r.findCopies(ctx, r.log(), true); err != nil {
		return err
	}
	if r.log().newest == nil || r.log().newest.checkpoint.Size == 0 {
		return nil
	}
	return problem.BadInput.Errorf("the log's key is at hand, so the log can go on").
		WithHint("leave out %s; if the key was stolen, delete it here first", option.NewLog)
}

// checkFormerLogs refuses a release that would lose a former log, or its last releases.
func (r *releaser) checkFormerLogs() error {
	for _, log := range r.logs[:len(r.logs)-1] {
		hasSuccessor := r.log().newest != nil && r.log().newest.checkpoint.Size > 0
		isSettled := log.newest != nil && (hasSuccessor || r.Offline) || hasSuccessor && log.answer == notFound
		if log.live != nil || isSettled || r.AssumeNewest {
			continue
		}
		return problem.Unavailable.Errorf("the former log at %s cannot be read: %w", r.URL(log.folder), log.absence()).
			WithHint("try again or, if %s has all that there is of it, use %s", r.inSite(log.folder), option.AssumeNewest)
	}
	return nil
}

// saveNewLog makes a new log the project's, once the claims name the one before it.
func (r *releaser) saveNewLog() error {
	if !r.NewLog {
		return nil
	}
	if r.LogKey == "" && exists(r.state(nextLogKey)) {
		if err := r.putKeyInPlace(nextLogKey, logKey); err != nil {
			return err
		}
	}
	if err := atomicfile.Write(filepath.Join(r.Dir, VKeyFile), []byte(r.logKey.VKey+"\n")); err != nil {
		return err
	}
	r.warnf("this starts the log %s: back up its key %s, give that to your pipeline, commit %s and %s, "+
		"and give the new %[3]s to whoever has the old one",
		r.report.Log, cmp.Or(r.LogKey, r.state(logKey)), VKeyFile, claimsfile.Name)
	return nil
}
