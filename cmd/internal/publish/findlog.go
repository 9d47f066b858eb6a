package publish

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
)

// A log may be in three places: the site's folder, the live site, and the state's
// cache. Any of them can be missing or behind. The functions here find the newest copy.

const (
	checkpointName = "checkpoint"
	vkeyName       = "vkey"
)

// A readFunc reads one file of a log. Its error for an absent file wraps [fs.ErrNotExist].
type readFunc func(ctx context.Context, path string) ([]byte, error)

// A logCopy is the log as one place has it, under a checkpoint that its key has signed.
type logCopy struct {
	place      string
	read       readFunc
	checkpoint tlog.Checkpoint
}

func (c *logCopy) reader() *tlog.Reader { return tlog.NewReader(c.read) }

// A projectLog is one of a project's logs. A copy is nil where there is none.
type projectLog struct {
	vkey string
	// policy trusts the log's key, and asks for no witness. It is nil if that key is not known.
	policy *tlog.Policy
	// folder is its path in the site, and cacheDir its folder in the state.
	folder, cacheDir string

	cache, site, live *logCopy
	// newest is the longest copy.
	newest *logCopy
	// leaves are those of newest.
	leaves []tlog.Leaf
	// fetched is the folder into which this run has copied newest, until that becomes the cache.
	fetched string
	// asked says that the live site has been. If that has no copy, either answer
	// says what it served in its place, or outage why it served nothing.
	asked  bool
	answer answer
	outage error
}

// absence says why there is no live copy.
func (log *projectLog) absence() error { return cmp.Or[error](log.outage, log.answer) }

// isSilent reports whether the live site gave no answer at all.
func (log *projectLog) isSilent() bool { return log.outage != nil && fetch.StatusOf(log.outage) == 0 }

// An answer is what a site serves for a file that it does not give.
type answer string

const (
	notFound  answer = "status 404"
	forbidden answer = "status 403"
	webPage   answer = "a web page"
)

func (a answer) Error() string      { return "the site answers with " + string(a) }
func (answer) Is(target error) bool { return target == fs.ErrNotExist }

func readFolder(dir string) readFunc {
	return func(_ context.Context, path string) ([]byte, error) {
		return limit.LogBlob.ReadFile(filepath.Join(dir, filepath.FromSlash(path)))
	}
}

// readURL reads below base. For a missing file a bucket answers 403, and some hosts their home page.
func readURL(client *http.Client, base string) readFunc {
	return func(ctx context.Context, path string) ([]byte, error) {
		request := fetch.Request{URL: base + "/" + path, Limit: limit.LogBlob, Retry: true}
		data, resp, err := fetch.Get(ctx, client, request)
		switch {
		case fetch.IsNotFound(err):
			err = notFound
		case fetch.StatusOf(err) == http.StatusForbidden:
			err = forbidden
		case err == nil && resp.HTML && !strings.HasPrefix(path, "blob/"):
			err = webPage
		default:
			return data, err
		}
		return nil, fmt.Errorf("%s: %w", request.URL, err)
	}
}

// log returns the present log.
func (w *workspace) log() *projectLog { return w.logs[len(w.logs)-1] }

// logAt returns the project's log of a number. The first is in ard-log, and the next in ard-log/2.
func (p *Project) logAt(number int, vkey string) (*projectLog, error) {
	log := &projectLog{vkey: vkey, folder: logFolder, cacheDir: p.state(workingLog)}
	if number > 1 {
		log.folder += "/" + strconv.Itoa(number)
		log.cacheDir += "-" + strconv.Itoa(number)
	}
	if vkey == "" {
		return log, nil
	}
	var err error
	log.policy, err = tlog.NewPolicy(vkey)
	return log, err
}

// readVKey returns the public key of the present log, or "".
func (p *Project) readVKey() (string, error) {
	for _, path := range []string{filepath.Join(p.Dir, VKeyFile), p.state(workingLog, vkeyName)} {
		data, err := readIfPresent(path, limit.Key)
		if err != nil {
			return "", err
		}
		if data != nil {
			vkey, err := text.DecodeString(data)
			return strings.TrimSpace(vkey), InFile(path, err)
		}
	}
	return "", nil
}

// nameLogs lists the project's logs, of which the last has vkey.
func (w *workspace) nameLogs(vkey string) error {
	w.logs = nil
	vkeys := slices.DeleteFunc(slices.Clone(w.claims.FormerLogs), func(former string) bool { return former == vkey })
	for i, vkey := range append(vkeys, vkey) {
		log, err := w.logAt(i+1, vkey)
		if err != nil {
			return fmt.Errorf("the public key of %s: %w", log.folder, err)
		}
		w.logs = append(w.logs, log)
	}
	return nil
}

// peekAtLogs reads the history from the longest copies, without asking whether they agree.
func (w *workspace) peekAtLogs(ctx context.Context, live bool) error {
	if w.logs == nil {
		vkey, err := w.readVKey()
		if err != nil {
			return err
		}
		if err := w.nameLogs(vkey); err != nil {
			return err
		}
	}
	for _, log := range w.logs {
		if err := w.findCopies(ctx, log, live); err != nil {
			return err
		}
	}
	return w.readHistory(ctx)
}

// askLive reads the history from the live site too, unless it has been.
func (w *workspace) askLive(ctx context.Context) error {
	if w.log().asked {
		return nil
	}
	return w.peekAtLogs(ctx, true)
}

// findCopies reads the checkpoint of each copy of a log.
func (w *workspace) findCopies(ctx context.Context, log *projectLog, live bool) (err error) {
	if log.policy == nil {
		return nil
	}
	log.cache, err = log.open(ctx, log.cacheDir, readFolder(log.cacheDir))
	if err != nil {
		return err
	}
	log.site, err = log.open(ctx, w.inSite(log.folder), readFolder(w.inSite(log.folder)))
	if err != nil {
		return err
	}
	if live && !log.asked {
		log.asked = true
		if err := w.findLive(ctx, log); err != nil {
			return err
		}
	}
	log.chooseNewest()
	return nil
}

func (log *projectLog) chooseNewest() {
	log.newest = nil
	for _, c := range []*logCopy{log.cache, log.site, log.live} {
		if c != nil && (log.newest == nil || c.checkpoint.Size > log.newest.checkpoint.Size) {
			log.newest = c
		}
	}
}

// findLive reads the deployed log. A CDN may answer with the checkpoint of an
// earlier deployment, so it is asked again under a URL that it has not cached.
func (w *workspace) findLive(ctx context.Context, log *projectLog) (err error) {
	address := w.URL(log.folder)
	read := readURL(w.Live, address)
	log.live, err = log.open(ctx, address, func(ctx context.Context, path string) ([]byte, error) {
		data, err := read(ctx, path)
		if path == checkpointName {
			log.answer, _ = errors.AsType[answer](err)
		}
		return data, err
	})
	if problem.KindOf(err) == problem.Unavailable {
		log.outage = err
		return nil
	}
	if err != nil {
		return err
	}
	signed, err := read(ctx, checkpointName+"?"+rand.Text())
	if err != nil {
		return nil //nolint:nilerr // the first answer stands
	}
	uncached, err := log.policy.Open(signed)
	if err == nil && (log.live == nil || uncached.Size > log.live.checkpoint.Size) {
		log.live = &logCopy{address, read, uncached}
	}
	return nil
}

func (log *projectLog) open(ctx context.Context, place string, read readFunc) (*logCopy, error) {
	signed, err := read(ctx, checkpointName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	checkpoint, err := log.policy.Open(signed)
	if err == nil {
		return &logCopy{place, read, checkpoint}, nil
	}
	failure := problem.Refused.Errorf("the checkpoint in %s is not signed by the key %s", place, log.vkey)
	switch {
	case bytes.Contains(signed, []byte("\r\n")):
		return nil, failure.WithHint(
			"its line ends were changed; keep git from that with the line %s/** -text in .gitattributes", logFolder)
	case bytes.Contains(signed, []byte("<<<<<<<")):
		return nil, failure.WithHint("two releases were merged; keep the whole folder as the deployed side has it")
	}
	return nil, failure.WithHint("a domain has one project; work in the one whose %s is that log's", VKeyFile)
}

// blob returns a blob from the nearest copy of the log that has it.
func (log *projectLog) blob(ctx context.Context, digest catalog.Digest) ([]byte, error) {
	err := fs.ErrNotExist
	copies := []*logCopy{log.cache, log.site, log.live}
	if log.newest != log.live {
		copies = slices.Insert(copies, 0, log.newest)
	}
	for _, c := range copies {
		if c == nil {
			continue
		}
		var data []byte
		data, err = c.reader().Blob(ctx, digest)
		if err == nil {
			return data, nil
		}
	}
	return nil, err
}
