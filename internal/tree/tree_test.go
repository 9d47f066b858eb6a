package tree_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/internal/tree"
)

type site map[string]jsondoc.Value

func (s site) link(name, url string, manifest jsondoc.Value) jsondoc.Value {
	s[url] = manifest
	return testpub.Entry(name, url, manifest).SetText("type", "application/ai-catalog+json")
}

func (s site) walk(t *testing.T, entries ...jsondoc.Value) *tree.Document {
	walker := tree.Walker{Fetch: func(_ context.Context, link *tree.Entry) ([]byte, error) { return []byte(s[link.URL()]), nil }}
	return walker.Walk(t.Context(), "https://a.example/root", testpub.Parse(t, testpub.Manifest(entries...)))
}

func TestPathsAndWhatIsFixed(t *testing.T) {
	s := site{}
	leaf := testpub.Manifest(testpub.Entry("leaf", "", "{}"))
	pinned := testpub.Manifest(s.link("inline", "", leaf))
	loose := testpub.Manifest(s.link("pinned", "https://a.example/pinned", pinned))
	root := s.walk(t, s.link("loose", "https://a.example/loose", loose).Without("digest"), testpub.Entry("last", "", "{}"))

	var got []string
	for e := range root.All() {
		got = append(got, fmt.Sprint(e.Identifier(), " ", e.In.Name, " ", len(e.In.Path()), " ", e.In.IsFixed()))
	}
	const want = `loose https://a.example/root 0 false
pinned https://a.example/loose 1 false
inline https://a.example/pinned 2 true
leaf https://a.example/pinned#/entries/0/data 3 true
last https://a.example/root 0 false`
	if strings.Join(got, "\n") != want {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestWhatIsNotOpened(t *testing.T) {
	s := site{}
	swapped := s.link("swapped", "https://a.example/swapped", testpub.Manifest())
	s["https://a.example/swapped"] = `{"entries":[ ]}`
	root := s.walk(t, swapped, s.link("cycle", "https://A.example:443/root", testpub.Manifest()), s.link("unreadable", "", "{}"))
	_, isUnreadable := errors.AsType[*tree.UnreadableError](root.Listed[2].Unopened)
	if !errors.Is(root.Listed[0].Unopened, tree.ErrDigest) || !errors.Is(root.Listed[1].Unopened, tree.ErrCycle) || !isUnreadable {
		t.Error(root.Listed[0].Unopened, root.Listed[1].Unopened, root.Listed[2].Unopened)
	}
	if err := tree.Inline(root.Manifest).Listed[0].Unopened; !errors.Is(err, tree.ErrNotFetched) {
		t.Error(err)
	}
}
