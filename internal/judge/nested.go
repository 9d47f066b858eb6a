package judge

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/verify"
)

// mayOpen decides whether a nested manifest is read, and notes why not.
func (w *walk) mayOpen(e *Entry) bool {
	if err := w.obstacle(e); err != nil {
		e.leaveUnopened(err)
		return false
	}
	w.opened++
	return true
}

func (e *Entry) leaveUnopened(why error) {
	e.unopened = verify.Verdict{Status: verify.Inconclusive, Reason: verify.ArtifactUnchecked, Message: "the nested manifest was not opened: " + why.Error()}
}

func (w *walk) obstacle(e *Entry) error {
	if e.Input.Entry.Verdict().Status == verify.Invalid {
		return errors.New("its entry is invalid")
	}
	if w.Policy != nil {
		if rule, excluded := w.Policy.Excludes(e.Claimed()); excluded {
			return fmt.Errorf("the deny rule %s matches", rule)
		}
		if e.doc.Snapshot.Status == verify.Invalid || w.Log != nil && !e.doc.logged() {
			return errors.New("the manifest that lists it is refused")
		}
	}
	if w.search != nil && len(w.search.missing) == 0 && !w.search.wants(e.doc, e.Claimed()) {
		return errors.New("the search needs nothing from it")
	}
	depth := 0
	for above := e; above != nil; above = above.doc.parent {
		if depth++; e.Claimed().URL() == above.doc.src.Name {
			return errors.New("it lies in a cycle of nested manifests")
		}
	}
	if depth > limit.NestingDepth.Max {
		return limit.NestingDepth.Exceeded()
	}
	if w.opened == limit.Nested.Max {
		return limit.Nested.Exceeded()
	}
	return nil
}

// open reads the manifest that an entry holds or points to.
func (w *walk) open(ctx context.Context, e *Entry) {
	claimed := e.Claimed()
	w.readArtifact(ctx, e, claimed.URL() != "")
	a := e.Input.Artifact
	if a.Err != nil {
		e.unopened = verify.Verdict{Status: verify.Inconclusive, Reason: verify.ArtifactUnavailable, Message: problem.Describe(a.Err)}
		return
	}
	// One at a time, so that the budget is met before the memory is spent.
	w.size.mu.Lock()
	defer w.size.mu.Unlock()
	child := &Document{parent: e, whole: w.search != nil && w.search.wants(e.doc, claimed)}
	var err error
	if claimed.URL() == "" {
		file, _, _ := strings.Cut(e.doc.src.Name, "#/")
		child.src.Name = file + "#" + claimed.Pointer() + "/data"
		child.src.Manifest, err = claimed.Inline()
		if child.enclosing = e.Input.Entry.Snapshot(); child.enclosing.Status == verify.Unsigned {
			child.enclosing = e.doc.enclosing
		}
	} else {
		child.src = w.served(nil, claimed.URL(), claimed.URL())
		child.src.Manifest, err = catalog.Parse(a.Content)
		a.Content = nil // the parsed manifest takes over its share of the budget
	}
	if err != nil {
		e.unopened = verify.Verdict{Status: verify.Invalid, Reason: verify.EntryMalformed, Message: "the nested manifest is unreadable: " + problem.Describe(err)}
		return
	}
	if err := w.size.add(child.src.Manifest); err != nil {
		e.leaveUnopened(err)
		return
	}
	e.child = child
}

// A treeSize holds the nested manifests of a walk, together, to the limits of one.
type treeSize struct {
	mu              sync.Mutex
	entries, claims int
}

func (s *treeSize) add(m *catalog.Manifest) error {
	if s.entries += len(m.Entries()); s.entries > limit.Entries.Max {
		return limit.Entries.Exceeded()
	}
	for _, e := range m.Entries() {
		for _, t := range claims.OfEntry(e) {
			s.claims += 1 + t.Attestations.Len()
		}
	}
	if s.claims > limit.Claims.Max {
		return limit.Claims.Exceeded()
	}
	return nil
}
