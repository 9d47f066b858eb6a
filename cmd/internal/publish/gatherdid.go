package publish

import (
	"context"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/didweb/author"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/tlog"
)

// didBasesName lists, in the folder of edits, the DID documents that the edited one was made from.
const didBasesName = "did-bases.json"

// KeepDID keeps a copy of the project's edited DID document until the next
// release. old is the document before the edit, or nil.
func (p *Project) KeepDID(old, edited []byte) error {
	if err := p.makeState(); err != nil {
		return err
	}
	if doc, err := jsondoc.Parse(old); err == nil {
		bases, err := p.didBases()
		if err != nil {
			return err
		}
		list := jsondoc.Array(append(bases, doc.Root)...)
		file := jsondoc.Absent.Set("documents", list).Indent()
		if err := p.scratch().Write(p.state(editedFolder, didBasesName), file); err != nil {
			return err
		}
	}
	return p.scratch().Write(p.state(editedFolder, didName), edited)
}

func (p *Project) didBases() ([]jsondoc.Value, error) {
	path := p.state(editedFolder, didBasesName)
	data, err := readIfPresent(path, limit.Manifest)
	if data == nil {
		return nil, err
	}
	doc, err := jsondoc.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return slices.Collect(doc.Root.Get("documents").Elements()), nil
}

// gatherDID finds the DID document to publish.
func (r *releaser) gatherDID(ctx context.Context) (err error) {
	edited, err := r.editedDID()
	if err != nil {
		return err
	}

	switch {
	case r.before[didName] != nil:
		r.did, err = r.readDID(r.wellKnown(didName))
		if err != nil {
			return err
		}
		if edited != nil && !isSameJSON(edited, r.did) {
			r.warnf("%s is not as ardsign last left it; if your build writes it, make the change to its keys there",
				r.wellKnown(didName))
		}
		return r.checkRemovedKeys(ctx, r.wellKnown(didName))
	case edited != nil:
		r.did = edited
		return r.checkRemovedKeys(ctx, r.state(editedFolder, didName))
	case r.history.did != nil:
		r.did = r.inLayout(ctx, didName, r.history.did)
	case r.Sign.Chain != nil:
		r.did, err = r.readDID(r.state(releasedFolder, didName))
	default:
		var edit author.Edit
		edit, err = author.New(r.DID(), r.Sign.Key.Public())
		r.did = edit.Text
	}
	return err
}

// editedDID returns the DID document as a command last left it. It is nil if
// there is none, or if it would undo another machine's change of keys.
func (r *releaser) editedDID() ([]byte, error) {
	edited, err := r.readDID(r.state(editedFolder, didName))
	if edited == nil || r.history.did == nil || r.logs.newest == r.logs.working {
		return edited, err
	}
	bases, err := r.didBases()
	if err != nil {
		return nil, err
	}
	isReleased := func(base jsondoc.Value) bool { return isSameJSON([]byte(base), r.history.did) }
	if slices.ContainsFunc(bases, isReleased) {
		return edited, nil
	}

	isUsed := isSameJSON(edited, r.history.did) || isSameJSON(edited, r.before[didName])
	if len(bases) > 0 && !isUsed {
		r.warnf("a change of keys that was made here is left out, since another machine has released other keys; "+
			"check %s, and make the change again if it is missing", r.wellKnown(didName))
	}
	return nil, nil
}

// checkRemovedKeys refuses to authorize again a key that a release has removed.
// It may have been stolen, and an old checkout or a build's source still has it.
func (r *releaser) checkRemovedKeys(ctx context.Context, path string) error {
	if r.history.did == nil || r.AssumeNewest {
		return nil
	}
	released, err := didweb.ParseDocument(r.history.did)
	if err != nil {
		return fmt.Errorf("the DID document in the log: %w", err)
	}
	next, err := didweb.ParseDocument(r.did)
	if err != nil {
		return err
	}
	added := slices.DeleteFunc(slices.Clone(next.Keys()), func(key didweb.Key) bool {
		_, found := released.Find(key.Public)
		return found
	})
	if len(added) == 0 {
		return nil
	}

	reader := r.logs.newest.reader()
	for _, leaf := range r.history.leaves {
		if leaf.Kind != tlog.Release || leaf.Host != r.Domain {
			continue
		}
		evidence, err := readEvidence(ctx, reader, leaf)
		if err != nil {
			return fmt.Errorf("%s: %w", r.logs.newest.place, err)
		}
		earlier, err := didweb.ParseDocument(evidence.DIDDocuments[r.DID()])
		if err != nil {
			continue // a workload's release has none
		}
		for _, key := range added {
			if _, found := earlier.Find(key.Public); found {
				return problem.Refused.Errorf("%s authorizes %s, which an earlier release removed", path, key.ID).
					WithHint("update this checkout or your build's source, or take the key out with ardsign did remove; "+
						"to trust it again, use %s", option.AssumeNewest)
			}
		}
	}
	return nil
}
