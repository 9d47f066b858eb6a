package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// Diff lists how an entry and its artifact differ from what the lock holds.
// It is empty if they do not, or if the lock knows nothing of the entry.
func (l *Lock) Diff(in Input) (lines []string) {
	was, d := l.check(in)
	if d != nil {
		e := in.Entry.Claimed()
		lines = d.Diff
		was = l.approvalsOf(e.Identifier()).closest(releaseOf(e))
	}
	if was == nil || was.Entry == "" || in.Artifact == nil || in.Artifact.Digest == "" {
		return lines
	}
	for _, line := range was.artifactDiff(in.Artifact) {
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// entryDiff is empty unless was holds a copy to compare with.
func entryDiff(was *approval, e *catalog.Entry) []string {
	if was == nil || was.Entry == "" {
		return nil
	}
	return valueDiff("", was.EntryCopy, withoutTrust(e))
}

func (a *approval) artifactDiff(current *Artifact) []string {
	return a.diffArtifact(current.Digest, copyOf(current))
}

func (a *approval) diffArtifact(digest catalog.Digest, artifactCopy jsondoc.Value) []string {
	var lines []string
	if a.Artifact != digest {
		lines = append(lines, "artifact: "+cmp.Or(string(a.Artifact), "none")+" -> "+cmp.Or(string(digest), "none"))
	}
	if a.ArtifactCopy != jsondoc.Absent && artifactCopy != jsondoc.Absent {
		lines = append(lines, valueDiff("artifact", a.ArtifactCopy, artifactCopy)...)
	}
	return lines
}

// approvalDiff describes a new approval of in for a reviewer, starting with
// where it lets clients connect. was is nil for a new identifier.
func approvalDiff(was, now *approval, in Input) []string {
	if was == nil {
		lines := listDiff("endpoints", nil, endpointsOf(in))
		for _, name := range []string{"displayName", "description"} {
			lines = append(lines, valueDiff("/"+name, jsondoc.Absent, jsondoc.Of(in.Entry.Claimed()).Get(name))...)
		}
		return lines
	}

	var lines []string
	if was.kind() != now.kind() {
		lines = append(lines, "pin: "+was.kind()+" -> "+now.kind())
	}
	if now.Entry == "" && was.Entry == "" {
		return lines
	}
	wasEndpoints, known := was.endpoints()
	if known {
		lines = append(lines, listDiff("endpoints", wasEndpoints, endpointsOf(in))...)
	} else if endpoints := endpointsOf(in); len(endpoints) > 0 && was.Artifact != now.Artifact {
		lines = append(lines, "endpoints: now "+strings.Join(endpoints, ", "))
	}
	lines = append(lines, entryDiff(was, in.Entry.Claimed())...)
	if was.Entry == "" || now.Entry == "" {
		return lines
	}
	if was.Artifact == now.Artifact && !jsondoc.Equal(was.ArtifactCopy, now.ArtifactCopy) {
		lines = append(lines, "artifactCopy: the lock's copy is not the artifact that its digest approves")
	}
	return append(lines, was.diffArtifact(now.Artifact, now.ArtifactCopy)...)
}

// kind says what an approval rests on.
func (a *approval) kind() string {
	switch {
	case !a.isSigned():
		return "unsigned"
	case a.Entry != "":
		return "signed, exact"
	}
	return "signed"
}

// endpoints returns those of the approved card. They are unknown if the lock has no copy of it.
func (a *approval) endpoints() (urls []string, known bool) {
	t := mediatype.Parse(a.Type)
	url := a.EntryCopy.Get("url").Text()
	switch {
	case a.Entry == "":
		return nil, false
	case a.Artifact == "":
		return urlsOf(card.Live(t, url)), true
	case a.isInline():
		return readEndpoints(t, []byte(a.EntryCopy.Get("data")), ""), true
	case a.ArtifactCopy == jsondoc.Absent:
		return nil, false
	}
	return readEndpoints(t, []byte(a.ArtifactCopy), url), true
}

func endpointsOf(in Input) []string {
	return urlsOf(cardOf(in, mediatype.Parse(in.Entry.Claimed().Type())))
}

// cardOf reads an entry's artifact as a card of type t. What cannot be read names no endpoint.
func cardOf(in Input, t mediatype.Type) card.Card {
	e := in.Entry.Claimed()
	if e.Data() != "" {
		c, _ := card.Read(t, []byte(e.Data()), "")
		return c
	}
	if hasContent(in.Artifact) {
		c, err := card.Read(t, in.Artifact.Content, e.URL())
		if err == nil {
			return c
		}
	}
	if e.Digest() == "" && in.AllowUnpinned {
		return card.Live(t, e.URL())
	}
	return card.Card{}
}

func readEndpoints(t mediatype.Type, artifact []byte, base string) []string {
	c, _ := card.Read(t, artifact, base)
	return urlsOf(c)
}

func urlsOf(c card.Card) []string {
	var urls []string
	for _, endpoint := range c.Endpoints {
		urls = append(urls, endpoint.URL)
	}
	return union(urls)
}

func valueDiff(prefix string, old, current jsondoc.Value) (lines []string) {
	for _, change := range jsondoc.Diff(old, current) {
		lines = append(lines, prefix+change.String())
	}
	return lines
}

func keyDiff(old, current []string) []string { return listDiff("keys", old, current) }

func listDiff(name string, old, current []string) []string {
	if slices.Equal(old, current) {
		return nil
	}
	spell := func(list []string) string { return cmp.Or(strings.Join(list, ", "), "none") }
	return []string{name + ": " + spell(old) + " -> " + spell(current)}
}
