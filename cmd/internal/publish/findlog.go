package publish

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
)

// A log may be in three places: the state, the site's folder, and the live
// site. Any of them can be missing or behind. To append to one that is behind
// signs a fork, which every monitor reports and nobody can take back. The
// functions here find the newest copy, and decide whether that is known to be
// the newest there is.

const checkpointName = "checkpoint"

// A readFunc reads one file of a log. Its error for an absent file wraps [fs.ErrNotExist].
type readFunc func(ctx context.Context, path string) ([]byte, error)

// A logCopy is the log as one place has it, under a checkpoint that its key has signed.
type logCopy struct {
	place      string
	read       readFunc
	checkpoint tlog.Checkpoint
}

func (c *logCopy) reader() *tlog.Reader { return tlog.NewReader(c.read) }

// logCopies is what was found. A copy is nil where there is none.
type logCopies struct {
	working, site, live *logCopy
	// newest holds all that the others hold.
	newest *logCopy
	// outage says why the live site gave no answer about its log.
	outage error
}

func readFolder(dir string) readFunc {
	return func(_ context.Context, path string) ([]byte, error) {
		return limit.LogBlob.ReadFile(filepath.Join(dir, filepath.FromSlash(path)))
	}
}

func readURL(client *http.Client, base string) readFunc {
	return func(ctx context.Context, path string) ([]byte, error) {
		request := fetch.Request{URL: base + "/" + path, Limit: limit.LogBlob, Retry: true}
		data, resp, err := fetch.Get(ctx, client, request)

		// For a missing file a bucket answers 403, and some hosts their home page.
		isBlob := strings.HasPrefix(path, "blob/")
		if fetch.IsNotFound(err) || fetch.StatusOf(err) == http.StatusForbidden || (err == nil && resp.HTML && !isBlob) {
			return nil, fmt.Errorf("%s: %w", request.URL, fs.ErrNotExist)
		}
		return data, err
	}
}

// findLog reads the checkpoint of each copy, and refuses copies that are not one log.
func (r *releaser) findLog(ctx context.Context) (logCopies, error) {
	var found logCopies
	var err error
	found.working, err = r.openCopy(ctx, r.state(workingLog), readFolder(r.state(workingLog)))
	if err != nil {
		return found, err
	}
	found.site, err = r.openCopy(ctx, r.inSite(logFolder), readFolder(r.inSite(logFolder)))
	if err != nil {
		return found, err
	}
	found.live, err = r.openLive(ctx)
	if problem.KindOf(err) == problem.Unavailable {
		found.outage = err
	} else if err != nil {
		return found, err
	}

	copies := []*logCopy{found.working, found.site, found.live}
	for _, c := range copies {
		if c != nil && (found.newest == nil || c.checkpoint.Size > found.newest.checkpoint.Size) {
			found.newest = c
		}
	}
	// The live site may serve its proofs though it gave no answer about its log.
	for _, name := range []string{manifestName, catalogName} {
		copies = append(copies,
			r.inProof(ctx, r.URL(wellKnown), readURL(r.Live, r.URL(wellKnown)), name),
			r.inProof(ctx, r.wellKnown(""), readFolder(r.wellKnown("")), name))
	}
	for _, c := range copies {
		if err := r.checkHolds(ctx, found.newest, c); err != nil {
			return found, err
		}
	}
	return found, nil
}

func (r *releaser) openCopy(ctx context.Context, place string, read readFunc) (*logCopy, error) {
	signed, err := read(ctx, checkpointName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	checkpoint, err := r.ownLog.Open(signed)
	if err != nil {
		failure := problem.Refused.Errorf("the checkpoint in %s is not signed by the key %s", place, r.logKey.VKey)
		if bytes.Contains(signed, []byte("\r\n")) {
			return nil, failure.WithHint(
				"its line ends were changed; keep git from that with the line %s/** -text in .gitattributes", logFolder)
		}
		return nil, failure.WithHint(
			"give the log's own key with %s; if that is lost, remove the old log there to start a new one", option.LogKey)
	}
	return &logCopy{place, read, checkpoint}, nil
}

// openLive returns the deployed log. A CDN may answer with the checkpoint of an
// earlier deployment, so it is asked again under a URL that it has not cached.
func (r *releaser) openLive(ctx context.Context) (*logCopy, error) {
	read := readURL(r.Live, r.LogURL())
	cached, err := r.openCopy(ctx, r.LogURL(), read)
	if err != nil {
		return nil, err
	}
	query := "?" + rand.Text()
	uncached, _ := r.openCopy(ctx, r.LogURL(), func(ctx context.Context, path string) ([]byte, error) {
		return read(ctx, path+query)
	})
	if uncached != nil && (cached == nil || uncached.checkpoint.Size > cached.checkpoint.Size) {
		return uncached, nil
	}
	return cached, nil
}

// inProof returns the checkpoint in a manifest's proof, or nil. It shows how far
// the log has come even where a build or a deployment has dropped its folder.
func (r *releaser) inProof(ctx context.Context, place string, read readFunc, manifest string) *logCopy {
	proof, err := read(ctx, manifest+claims.ProofSuffix)
	if err != nil {
		return nil
	}
	proof, _ = text.Lines(proof) // what cannot be decoded holds no checkpoint
	_, signed, _ := bytes.Cut(proof, []byte("\n\n"))
	checkpoint, err := r.ownLog.Open(signed)
	if err != nil {
		return nil
	}
	return &logCopy{place: "the proof in " + place, checkpoint: checkpoint}
}

// checkHolds refuses unless newest begins with all that other has.
func (r *releaser) checkHolds(ctx context.Context, newest, other *logCopy) error {
	if other == nil {
		return nil
	}
	if newest == nil || newest.checkpoint.Size < other.checkpoint.Size {
		return problem.Refused.Errorf("%s shows a log of %s, and no copy of that is to be found, so a release would fork it",
			other.place, text.Count(other.checkpoint.Size, "leaf", "leaves")).
			WithHint("put the newest copy of the log in %s", r.inSite(logFolder))
	}
	err := newest.reader().Consistent(ctx, other.checkpoint, newest.checkpoint)
	if errors.Is(err, tlog.ErrInconsistent) {
		return problem.Refused.Errorf("the log has forked: %s and %s hold different releases", newest.place, other.place).
			WithHint("only the deployed log can go on; if the other was never deployed, delete %s, %s and the proofs in %s",
				r.state(workingLog), r.inSite(logFolder), r.wellKnown(""))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", newest.place, err)
	}
	return nil
}

// checkLiveManifest refuses a new leaf if the live site, whose log is not to be
// had, serves what looks like a later release. It is not verified, since it can
// only stop one.
func (r *releaser) checkLiveManifest(ctx context.Context) error {
	data, err := readURL(r.Live, r.URL(wellKnown))(ctx, manifestName)
	if err != nil || r.AssumeNewest || bytes.Equal(data, r.before[manifestName]) {
		return nil //nolint:nilerr // what cannot be read shows nothing
	}
	live, err := catalog.Parse(data)
	if err != nil {
		return nil //nolint:nilerr // the same
	}
	_, vkey := claims.Log(live)
	isLater := r.history.last == nil || lastSigned(live).After(lastSigned(r.history.last))
	if vkey != r.logKey.VKey || claims.Snapshot(live) == nil || !isLater {
		return nil
	}
	return problem.Refused.Errorf("%s was signed after the last release in the log at hand, so a release might fork it",
		r.wellKnownURL(manifestName)).
		WithHint("put the newest copy of the log in %s or, if that manifest was never logged, use %s",
			r.inSite(logFolder), option.AssumeNewest)
}

// mayAppend says why the newest copy that was found might not be the newest there is.
func (r *releaser) mayAppend(found logCopies) error {
	isAnswering := fetch.StatusOf(found.outage) != 0
	switch {
	case found.live != nil:
		return nil

	// The state is where this machine's releases are made, and none is deployed.
	case found.working != nil && found.outage == nil:
		return nil

	// A new domain may not answer yet, and to go offline is the user's own choice.
	case found.working != nil && ((found.newest.checkpoint.Size == 0 && !isAnswering) || r.Offline),
		found.newest != nil && r.AssumeNewest:
		return nil
	case found.newest == nil && found.outage == nil && r.AssumeNewest:
		return nil

	case found.outage != nil && found.newest == nil:
		return problem.Unavailable.Errorf("there is no log here, and the deployed one cannot be read: %w", found.outage).
			WithHint("try again, or put the newest copy of the log in %s", r.inSite(logFolder))
	case found.outage != nil:
		return problem.Unavailable.Errorf("the deployed log cannot be read, so a release might fork it: %w", found.outage).
			WithHint("try again or, if no other machine has released since %s was written, use %s",
				found.newest.place, option.AssumeNewest)
	case found.newest == nil:
		return problem.Refused.Errorf("there is no log here and none at %s, so a release might fork one", r.LogURL()).
			WithHint("put the newest copy in %s or, if this is the very first release, use %s",
				r.inSite(logFolder), option.AssumeNewest)
	}
	return problem.Refused.Errorf("there is no log at %s to show that %s is the newest, so a release might fork it",
		r.LogURL(), found.newest.place).
		WithHint("if no release was made since this checkout, use %s", option.AssumeNewest)
}
