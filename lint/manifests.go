package lint

import (
	"context"
	"errors"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/verify"
)

// A document is one manifest of the tree, and how findings point into it.
type document struct {
	*tree.Document
	source verify.Source
	// file is "" in the first manifest's file, and "URL#" in any other.
	file string
	// inPage says that it was gathered from JSON-LD, and so has no root of the publisher's.
	inPage bool
}

func (d document) isFirst() bool { return d.Link == nil }

// at returns the location of d's root.
func (d document) at() string {
	if d.IsInline() {
		return d.file + d.Link.Pointer() + "/data"
	}
	return d.file
}

func (d document) entryAt(e *catalog.Entry) string { return d.file + e.Pointer() }

// errReported stands for a failed request, which the entry's own findings report.
var errReported = errors.New("reported with the artifact")

// manifests checks m and all that is nested in it. first says where m came from.
func (l *linter) manifests(ctx context.Context, name string, m *catalog.Manifest, first document) list {
	first.Document = tree.Walker{Fetch: l.fetchNested}.Walk(ctx, name, m)

	out := l.manifest(ctx, first)
	if l.hasTooMany() {
		out.add(tooManyFindings, "/entries", "later entries were not checked: %v", limit.Findings.Exceeded())
	}
	return out
}

// fetchNested counts a nested manifest against the run, since the whole tree stays in memory.
func (l *linter) fetchNested(ctx context.Context, link *tree.Entry) (body []byte, err error) {
	ctx, run := fetch.Begin(ctx)
	request := l.get(link.URL(), link.Type(), limit.Manifest)
	err = fetch.Use(ctx, l.client, request, func(data []byte, _ *fetch.Response) error {
		body = data
		return run.Hold(int64(len(data)))
	})
	switch {
	case err == nil:
		return body, nil
	case limit.Is(err):
		return nil, err
	}
	return nil, errReported
}

func (l *linter) hasTooMany() bool { return l.entryFindings.Load() > int64(limit.Findings.Max) }

func (l *linter) manifest(ctx context.Context, d document) list {
	var out list
	result := l.verifier.Signatures(ctx, d.Manifest, d.source)
	if !d.inPage {
		out.root(d)
	}
	l.snapshot(&out, d, result)
	out.repeats(d)
	out.withdrawn(d)
	out = append(out, l.identities(ctx, d)...)

	entries := result.Entries()
	byEntry := make([]list, len(entries))
	parallel.Each(len(entries), parallel.Network, func(i int) {
		if !l.hasTooMany() {
			byEntry[i] = l.entry(ctx, d, entries[i])
		}
	})
	for i, e := range d.Listed {
		out = append(out, byEntry[i]...)
		out = append(out, l.nested(ctx, d, e, result)...)
	}
	return out
}

func (l *linter) entry(ctx context.Context, d document, entry *verify.Entry) list {
	var out list
	e := entry.Claimed()
	out.entry(d, e)
	l.trust(&out, d, entry)
	if e.Err() == nil {
		l.artifact(ctx, &out, d.entryAt(e), entry)
		l.attestations(ctx, &out, d.entryAt(e), e)
	}
	l.entryFindings.Add(int64(len(out)))
	return out
}

// nested checks the manifest that link leads to, or says why it cannot be opened.
func (l *linter) nested(ctx context.Context, parent document, link *tree.Entry, result *verify.Result) list {
	if link.Nested != nil {
		d := document{Document: link.Nested, source: verify.Source{Parent: result}, file: parent.file}
		if !d.IsInline() {
			d.file = link.URL() + "#"
		}
		return l.manifest(ctx, d)
	}

	err := link.Unopened
	if err == nil || link.Err() != nil || errors.Is(err, errReported) || errors.Is(err, tree.ErrDigest) {
		return nil
	}
	var out list
	out.add(nestingInvalid.withFix(problem.HintOf(err)), parent.entryAt(link.Entry), "%v", err)
	return out
}
