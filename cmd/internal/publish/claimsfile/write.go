package claimsfile

import (
	"bytes"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/internal/base/lazy"
)

const heading = `# What this project claims: its keys, attestations and withdrawals. Commit it.
# ardsign attest, withdraw and rotate edit this file, and so may you.`

// Marshal returns the file's text, with the comments that it had.
func (f *File) Marshal() ([]byte, error) {
	var root yaml.Node
	if err := root.Encode(f); err != nil {
		return nil, err
	}
	blankEmpty(&root)
	root.Content[0].HeadComment = heading
	if f.read != nil {
		keepWritten(&root, f.read)
	}
	text, err := yaml.Dump(&root, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
	return spaceEntries(text), err
}

// sectionLines matches an entry's section with the comments above it, and any blank lines below.
var sectionLines = lazy.Regexp(`(?m)^((?:  #.*\n)*  [^\s#].*\n(?:\n*    .*\n)*)\n*`)

// spaceEntries ends each entry's section with one blank line. A claim is added above that line and
// a new entry below it, so that git sees two edits.
func spaceEntries(text []byte) []byte {
	head, entries, found := bytes.Cut(text, []byte("\nentries:\n"))
	if !found {
		return text
	}
	return slices.Concat(head, []byte("\nentries:\n"), sectionLines().ReplaceAll(entries, []byte("$1\n")))
}

// blankEmpty leaves an empty section's key alone on its line, so that the first
// claim adds lines and changes none.
func blankEmpty(mapping *yaml.Node) {
	for i := 1; i < len(mapping.Content); i += 2 {
		value := mapping.Content[i]
		isMapping := value.Kind == yaml.MappingNode
		if value.ShortTag() == "!!null" || (isMapping && len(value.Content) == 0) {
			*value = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
		} else if isMapping {
			blankEmpty(value)
		}
	}
}

// keepWritten gives each part of fresh the comments that it has in old.
func keepWritten(fresh, old *yaml.Node) {
	fresh.HeadComment, fresh.LineComment, fresh.FootComment = old.HeadComment, old.LineComment, old.FootComment
	if fresh.Kind != old.Kind {
		return
	}
	written := partsOf(old)
	for name, nodes := range partsOf(fresh) {
		for i, node := range written[name] {
			keepWritten(nodes[i], node)
		}
	}
}

// partsOf returns each key of a mapping with its value, or each item of a list, by a name that an edit keeps.
func partsOf(node *yaml.Node) map[string][]*yaml.Node {
	parts := map[string][]*yaml.Node{}
	if node.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(node.Content, 2) {
			parts[pair[0].Value] = pair
		}
		return parts
	}
	for _, item := range node.Content {
		var name struct{ ID, Type, URI, Version string }
		_ = item.Decode(&name) // an item that is no mapping goes by its value
		parts[fmt.Sprint(name, item.Value)] = []*yaml.Node{item}
	}
	return parts
}
