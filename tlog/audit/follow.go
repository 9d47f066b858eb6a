package audit

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/ardsign/ardsign/internal/base/problem"
)

// resume continues with a host's records where the last pass stopped. If a lost
// blob is back, the records from its leaf on are reported again.
func (m *monitor) resume(ctx context.Context, w *hostPass) {
	for _, u := range w.Unread {
		_, err := m.Log.Blob(ctx, u.Blob)
		if err == nil {
			m.replay(ctx, w, nil, u.Index)
			return
		}
		m.stillUnread(w, u, err)
	}
	m.follow(ctx, w)
}

func (m *monitor) stillUnread(w *hostPass, u unreadBlob, err error) {
	position, _ := w.find(u.Index)
	switch {
	case u.Optional && errors.Is(err, fs.ErrNotExist):
		// A log need not hold an artifact, so in time it stops counting as an outage.
		if m.withinGrace(w.Leaves[position].Leaf.Time) {
			w.unchecked = append(w.unchecked, missingArtifact(u))
		}
	case isRecordError(err):
		w.live.raise(RecordUnreadable, "leaf %d still cannot be read in full: %s", u.Index, err.Error())
	default:
		w.unchecked = append(w.unchecked, problem.Unavailable.Errorf("leaf %d: %w", u.Index, err))
	}
}

func missingArtifact(u unreadBlob) error {
	return problem.Unavailable.Errorf("leaf %d: the log lacks the artifact %s, which it had stored", u.Index, u.Blob).
		WithHint("the record is reported again once that is back")
}

// follow judges a host's records that are new.
func (m *monitor) follow(ctx context.Context, w *hostPass) {
	if w.isBehind {
		return
	}
	if position, _ := w.find(w.Reported); w.Publisher != nil && position == len(w.Leaves) {
		w.Reported = w.Scanned
		return
	}
	m.replay(ctx, w, w.Publisher, w.Reported)
}

// replay reports a host's records from an index on. known holds the records
// before that index; if it is nil, they are read again. If the log cannot be
// reached, replay leaves the state as it is, so that no unread record is skipped.
func (m *monitor) replay(ctx context.Context, w *hostPass, known *publisher, reportFrom uint64) {
	r := replay{
		Auditor: m.Auditor, host: w.hostState, publisher: known.clone(), served: w.Endpoints, reportFrom: reportFrom,
	}
	from, unread := reportFrom, w.Unread
	if known == nil {
		from, unread = 0, nil
	}
	if err := r.run(ctx, from); err != nil {
		w.isBehind = true
		w.unchecked = append(w.unchecked, err)
		return
	}
	for _, u := range r.unread {
		if u.Optional && u.Index >= reportFrom {
			w.unchecked = append(w.unchecked, missingArtifact(u))
		}
	}
	w.releases = append(w.releases, r.releases...)
	w.Publisher = r.publisher
	w.Unread = slices.Concat(unread, r.unread)
	w.Reported = w.Scanned
}
