package watch

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/firstuse"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
)

// keyOf returns the place of an entry's record in the state.
func (w *Watcher) keyOf(e *gate.Entry) firstuse.Key {
	if w.opts.Bare != nil {
		return w.opts.Bare.key
	}
	return firstuse.OfEntry(e.Identifier, e.Endpoints)
}

// editRecord changes a server's record, and has it known by the name that its user gave.
func (w *Watcher) editRecord(ctx context.Context, key firstuse.Key, edit func(*firstuse.Record) error) error {
	return w.state.EditServer(ctx, key, func(r *firstuse.Record) error {
		r.AddName(w.opts.Name)
		if b := w.opts.Bare; b != nil {
			r.Launch = cmp.Or(r.Launch, b.launch)
		}
		return edit(r)
	})
}

// newHold returns the list that is held of a server, with the way to complete it.
func (w *Watcher) newHold(identifier string, key firstuse.Key, held string) (*relay.Hold, error) {
	list := new(toollist.List)
	if held != "" {
		var err error
		if list, err = toollist.Parse([]byte(held)); err != nil {
			return nil, problem.BadInput.Errorf("%w", err).WithHint("drop it with ardsign forget %s", key.Site)
		}
	}
	store := func(ctx context.Context, seen jsondoc.Value) error {
		defer func() { w.Verdict(identifier).mcp.expire() }()
		return w.editRecord(ctx, key, func(r *firstuse.Record) error {
			more, err := toollist.Hold(bytesOf(r.Tools), seen)
			r.Tools = string(more)
			return err
		})
	}
	return &relay.Hold{List: list, Unseen: toollist.Unseen(bytesOf(held)), Store: store}, nil
}

// bytesOf returns a record's tool list, or nil.
func bytesOf(list string) []byte {
	if list == "" {
		return nil
	}
	return []byte(list)
}

// noteSighting keeps what a filter holds back in the state, where review finds it.
func (w *Watcher) noteSighting(key firstuse.Key, f *filter, s toollist.Sighting) {
	stored := w.state.Server(key)
	isKnown := w.opts.Name == "" || slices.Contains(stored.Names, w.opts.Name)
	if isKnown && f.waitingAfter(stored.Waiting, s) == stored.Waiting {
		return
	}
	err := w.editRecord(context.Background(), key, func(r *firstuse.Record) error {
		r.Waiting = f.waitingAfter(r.Waiting, s)
		return nil
	})
	if err != nil {
		w.warn("ardsign review cannot show what is held back: " + problem.Describe(err))
	}
}

func (f *filter) waitingAfter(old firstuse.Waiting, s toollist.Sighting) firstuse.Waiting {
	next := firstuse.Waiting{Runs: old.Runs, Tools: string(toollist.Waiting(bytesOf(old.Tools), s))}
	if next.Tools == "" || len(f.lists) == 0 {
		return next
	}
	waiting, _ := toollist.Parse([]byte(next.Tools)) // toollist.Waiting writes only what can be read
	for i, pin := range f.Pins[:len(f.lists)] {
		if len(toollist.Drift(pin, waiting)) > 0 {
			next.Pin, next.Hint = string(f.lists[i]), f.acceptHints[i]
		}
	}
	return next
}

// reviewHint names the command that shows what is held back of a server. A model
// may read it, so it is addressed to a person, and does not name the flag that approves.
func (w *Watcher) reviewHint(identifier string) string {
	if w.opts.Gate.State == nil {
		return "a relay that has a --state lets a person see the change with ardsign review"
	}
	return "a person can see the change with " + firstuse.ReviewCommand(cmp.Or(w.opts.Name, identifier), w.opts.StateFlag)
}

// pinHint names the command that approves a new list in the lock.
func (w *Watcher) pinHint(e *gate.Entry) string {
	command := "to accept it, run ardsign pin --lock " + text.ShellWord(w.opts.LockFlag)
	if identity.IsURN(w.opts.LockFlag) {
		command = "to accept it, the publisher of " + w.opts.LockFlag + " must release it after ardsign pin --lock FILE"
	}
	b := w.opts.Bare
	if b == nil || e.Identifier != b.Identifier {
		return fmt.Sprintf("%s %s --entry %s --tools", command, text.ShellWord(e.Source), text.ShellWord(e.Identifier))
	}
	if b.Name != "" {
		command += " --name " + text.ShellWord(b.Name)
	}
	if b.Command != nil {
		return command + " -- COMMAND" // its arguments may hold a secret
	}
	return command + " " + text.ShellWord(b.Identifier)
}

// Recall takes up what another process has changed in the state, as review and forget do.
// It is for a Watcher of one server.
func (w *Watcher) Recall(ctx context.Context) {
	if w.state.Load() != nil {
		return // the next refresh takes it as an outage
	}
	if entry := w.Verdict(w.opts.Identifier).Entry; w.opts.Bare != nil {
		w.followListing(ctx)
		if entry != nil && entry.Version != w.heldVersion() {
			w.refreshAll()
		}
	}
	w.renew()
}
