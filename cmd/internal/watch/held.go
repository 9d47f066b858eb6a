package watch

import (
	"cmp"
	"context"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
)

// holdsFirstList reports whether the first list that a relay sees is an entry's pin:
// a lock approved its very bytes, and nothing has a tool list for it.
func holdsFirstList(e *gate.Entry) bool {
	return e != nil && len(e.ToolLists) == 0 && (e.Signer == "" || len(e.Approved) > 0)
}

// newHold returns the list that is held of an entry, with the way to complete it.
func (w *Watcher) newHold(e *gate.Entry, held []byte) (*relay.Hold, error) {
	identifier := strings.Clone(e.Identifier) // and not the manifest that it is part of
	site := identity.SiteOfEntry(identifier, e.Endpoints)
	list := new(toollist.List)
	if held != nil {
		var err error
		if list, err = toollist.Parse(held); err != nil {
			return nil, problem.BadInput.Errorf("%w", err).WithHint("drop it with ardsign forget %s", site)
		}
	}
	return &relay.Hold{
		List:   list,
		Unseen: toollist.Unseen(held),
		Store:  func(ctx context.Context, seen jsondoc.Value) error { return w.holdTools(ctx, identifier, seen) },
	}, nil
}

// holdTools adds to the state the members of seen that no process has added yet.
func (w *Watcher) holdTools(ctx context.Context, identifier string, seen jsondoc.Value) error {
	entry := w.Verdict(identifier).MCPEntry()
	if !holdsFirstList(entry) {
		return nil // a new verdict has taken over, and its filter counts
	}
	var listErr error
	err := w.tracker.HoldTools(ctx, *entry, func(held []byte) []byte {
		var more []byte
		if more, listErr = toollist.Hold(held, seen); listErr != nil {
			return held
		}
		return more
	})
	if err := cmp.Or(err, listErr); err != nil {
		return err
	}
	w.Verdict(identifier).mcp.expire()
	return nil
}
