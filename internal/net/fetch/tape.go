package fetch

import (
	"context"
	"net/http"

	"github.com/ardsign/ardsign/internal/base/limit"
)

// A tape stands between a run and the world. It is an [Archive] that records, or a [Replay].
type tape interface {
	roundTrip(next http.RoundTripper, req *http.Request, s *summary) (*http.Response, error)
	kept(name string, bound limit.Size, read func() ([]byte, error)) ([]byte, error)
	// holdsAll says that the archive is one of [NewWholeArchive].
	holdsAll() bool
}

type tapeKey struct{}

func tapeOf(ctx context.Context) tape {
	t, _ := ctx.Value(tapeKey{}).(tape)
	return t
}

// IsArchived reports whether ctx records or replays an archive. No cache that outlives the run may then be used.
func IsArchived(ctx context.Context) bool { return tapeOf(ctx) != nil }

// IsWhole reports whether ctx records or replays an archive of [NewWholeArchive].
func IsWhole(ctx context.Context) bool { return IsArchived(ctx) && tapeOf(ctx).holdsAll() }

// IsReplaying reports whether ctx replays an archive.
func IsReplaying(ctx context.Context) bool {
	_, isReplay := tapeOf(ctx).(*Replay)
	return isReplay
}

// Kept returns what read does. It is for an input of a run that is no HTTP answer, such as
// a file or a DNS record. A whole archive records the outcome under name, and its
// replay returns that, within bound, and does not call read.
func Kept(ctx context.Context, name string, bound limit.Size, read func() ([]byte, error)) ([]byte, error) {
	if !IsWhole(ctx) {
		return read()
	}
	return tapeOf(ctx).kept(name, bound, read)
}

// taped returns the transport for c's request under ctx.
func (c *call) taped(ctx context.Context, next http.RoundTripper) http.RoundTripper {
	if IsWhole(ctx) && c.hasher != nil {
		c.summary = new(summary)
	}
	// A page is read for its headers too, which change with no change of its body.
	if a, isRecording := tapeOf(ctx).(*Archive); isRecording && a.earlier != nil && c.shared && !c.Truncate {
		next = revalidating{a.earlier, next}
	}
	if IsWhole(ctx) || c.shared && IsArchived(ctx) {
		return tapedTransport{tapeOf(ctx), next, c.summary}
	}
	return next
}

type tapedTransport struct {
	tape    tape
	next    http.RoundTripper
	summary *summary
}

func (t tapedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.tape.roundTrip(t.next, req, t.summary)
}
