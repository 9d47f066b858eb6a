package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/verify"
)

const lockVersion = 1

// A Lock holds what a person approved: unsigned entries with their artifacts,
// and the keys of signed ones. The zero value approves nothing. It is safe for
// concurrent use, apart from [Lock.Approve].
type Lock struct {
	entries map[string][]*approval // by identifier
	keys    map[string][]string    // by publisher: those of all its entries
	digest  catalog.Digest
}

type lockFile struct {
	Version int         `json:"version"`
	Entries []*approval `json:"entries"`
}

// An approval has either Keys, or the digests of an unsigned entry.
type approval struct {
	Identifier string `json:"identifier"`
	Type       string `json:"type,omitempty"`
	Version    string `json:"version,omitempty"`
	// Keys are SPIFFE IDs, or DIDs with "#" and the thumbprint of a key.
	Keys     []string       `json:"keys,omitempty"`
	Entry    catalog.Digest `json:"entry,omitempty"`
	Artifact catalog.Digest `json:"artifact,omitempty"`
	// The copies only serve to show what changed. The digests decide.
	EntryCopy    jsondoc.Value `json:"entryCopy,omitzero"`
	ArtifactCopy jsondoc.Value `json:"artifactCopy,omitzero"`
	Tools        jsondoc.Value `json:"tools,omitzero"`
}

// ParseLock reads a lock file.
func ParseLock(data []byte) (*Lock, error) {
	if int64(len(data)) > limit.Lock.Max {
		return nil, limit.Lock.Exceeded()
	}
	doc, err := jsondoc.Parse(data)
	if err != nil {
		return nil, err
	}
	if version := doc.Root.Get("version"); !jsondoc.Equal(version, jsondoc.Int(lockVersion)) {
		return nil, problem.BadInput.Errorf("/version: is %s, but this release reads lock files of version %d", cmp.Or(string(version), "missing"), lockVersion).
			WithHint("ardsign pin writes a lock file")
	}
	var file lockFile
	if err := json.Unmarshal([]byte(doc.Root), &file, json.RejectUnknownMembers(true)); err != nil {
		return nil, problem.BadInput.Errorf("not a lock file: %w", err).WithHint("restore it from version control")
	}
	l := &Lock{entries: map[string][]*approval{}, digest: catalog.Sum(data)}
	for i, a := range file.Entries {
		if a == nil || a.Identifier == "" || (len(a.Keys) == 0) == (a.Entry == "") {
			return nil, problem.BadInput.Errorf(`/entries/%d: must have an identifier, and either "keys" or "entry"`, i).WithHint("restore it from version control")
		}
		l.entries[a.Identifier] = append(l.entries[a.Identifier], a)
	}
	l.index()
	return l, nil
}

// Digest returns the digest of the file that the lock was read from, or "" if there was none.
func (l *Lock) Digest() catalog.Digest {
	if l == nil {
		return ""
	}
	return l.digest
}

// Tools returns the tool list that was approved for an MCP server, or nil.
func (l *Lock) Tools(e *catalog.Entry) []byte {
	if l == nil {
		return nil
	}
	a := closest(l.entries[e.Identifier()], e)
	if a == nil || a.Tools == jsondoc.Absent {
		return nil
	}
	return []byte(a.Tools)
}

func (l *Lock) index() {
	l.keys = map[string][]string{}
	for identifier, approvals := range l.entries {
		publisher, _ := catalog.Publisher(identifier)
		for _, a := range approvals {
			l.keys[publisher] = union(l.keys[publisher], a.Keys)
		}
	}
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// Marshal returns the lock file: sorted JSON, to be kept in version control.
func (l *Lock) Marshal() ([]byte, error) {
	file := lockFile{Version: lockVersion}
	for _, approvals := range l.entries {
		file.Entries = append(file.Entries, approvals...)
	}
	slices.SortFunc(file.Entries, func(a, b *approval) int {
		return cmp.Or(cmp.Compare(a.Identifier, b.Identifier), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Entry, b.Entry))
	})
	canonical, err := jsondoc.Marshal(file)
	if err != nil {
		return nil, err
	}
	data, err := jsondoc.Pretty(jsondoc.Value(canonical))
	if err == nil {
		_, err = ParseLock(data) // never write what cannot be read back
	}
	return data, err
}

// Approve records entries in place of all that the lock held for their
// identifiers. It
// fails, and changes nothing, unless each entry is verified, or is unsigned
// and has its artifact.
func (l *Lock) Approve(inputs ...Input) error {
	approved := map[string][]*approval{}
	var errs []error
	for _, in := range inputs {
		a, err := l.newApproval(in)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", cmp.Or(in.Entry.Claimed().Identifier(), in.Entry.Claimed().Pointer()), err))
		} else if !slices.ContainsFunc(approved[a.Identifier], a.equal) {
			approved[a.Identifier] = append(approved[a.Identifier], a)
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	for identifier, approvals := range l.entries {
		if approved[identifier] == nil {
			approved[identifier] = approvals
		}
	}
	l.entries = approved
	l.index()
	return nil
}

func (a *approval) equal(b *approval) bool {
	return a.Type == b.Type && a.Version == b.Version && a.Entry == b.Entry && a.Artifact == b.Artifact && slices.Equal(a.Keys, b.Keys)
}

func (l *Lock) newApproval(in Input) (*approval, error) {
	e, verdict := in.Entry.Claimed(), in.Entry.Verdict()
	a := &approval{Identifier: e.Identifier(), Type: e.Type(), Version: e.Version()}
	switch snapshot, invalid := in.invalidSnapshot(); {
	case invalid:
		return nil, problem.Refused.Errorf("the manifest's snapshot is invalid: %s", snapshot.Message)
	case verdict.Status == verify.Verified:
		a.Keys = signingKeys(in)
		return a, nil
	case verdict.Status == verify.Inconclusive:
		return nil, problem.Unavailable.Errorf("the entry is inconclusive: %s", verdict.Message)
	case verdict.Status != verify.Unsigned || in.Artifact == nil:
		return nil, problem.Refused.Errorf("the entry is %s: %s", verdict.Status, verdict.Message)
	}
	entry, err := withoutTrust(e).Canonical()
	if err != nil {
		return nil, err
	}
	a.Entry, a.EntryCopy = catalog.Sum(entry), jsondoc.Value(entry)
	switch err := in.Artifact.Err; {
	case err == nil:
		a.Artifact = in.Artifact.Digest
		if e.URL() != "" {
			a.ArtifactCopy = copyOf(in.Artifact.Content)
		}
	case problem.KindOf(err) != problem.Unavailable || e.Digest() != "":
		return nil, err
	case slices.ContainsFunc(l.entries[a.Identifier], func(old *approval) bool { return old.Artifact != "" }):
		// One failed request must not turn approved bytes into any bytes.
		return nil, problem.Unavailable.Errorf("%w", err).WithHint("its artifact was approved before; to do without it, first remove the entry from the lock")
	case !in.AllowUnpinned:
		return nil, problem.Unavailable.Errorf("%w", err).WithHint("if the url is a live endpoint with no stable bytes, use --allow-unpinned")
	}
	return a, nil
}

// copyOf returns an artifact if it is JSON that is small enough to review.
func copyOf(content []byte) jsondoc.Value {
	if int64(len(content)) > limit.LockCopy.Max {
		return ""
	}
	doc, err := jsondoc.Parse(content)
	if err != nil || doc.Root.CheckNumbers() != nil {
		return ""
	}
	return doc.Root
}

// signingKeys returns the publisher's keys that vouch for any part of an entry.
// A workload's key changes by the hour, so its ID stands for it.
func signingKeys(in Input) (keys []string) {
	e := in.Entry
	for _, s := range append(e.Signatures(), e.Snapshot(), in.Enclosing) {
		switch {
		case s.Status != verify.Verified || s.Role == verify.Contributor || identity.Domain(s.Signer) != e.Claimed().Publisher():
		case identity.IsSPIFFE(s.Signer):
			keys = append(keys, s.Signer)
		default:
			keys = append(keys, s.Signer+"#"+s.Key)
		}
	}
	return union(keys, nil)
}
