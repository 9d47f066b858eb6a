package document

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// TOML is TOML 1.1.
var TOML = &Syntax{parse: parseTOML, assign: " = ", comment: "#"}

func parseTOML(text string) (*Node, error) {
	// The parser checks only the grammar, and the decoder also that nothing is defined twice.
	if err := toml.Unmarshal([]byte(text), new(map[string]any)); err != nil {
		number := 1
		if decodeError, ok := errors.AsType[*toml.DecodeError](err); ok {
			number, _ = decodeError.Position()
		}
		return nil, fmt.Errorf("line %d: not valid TOML", number) // the message may quote a secret
	}

	root := &Node{Kind: Table}
	table, current := root, &part{}
	var parser unstable.Parser
	parser.Reset([]byte(text))
	for parser.NextExpression() {
		expression := parser.Expression()
		if expression.Kind == unstable.KeyValue {
			p := &part{span: spanOf(expression), form: line}
			addKeyValue(table, expression, p, text)
			p.end = lineEnd(text, p.end)
			current.end = p.end
			continue
		}
		name := spanOf(expression.Child())
		current = &part{span: span{strings.LastIndex(text[:name.start], "["), lineEnd(text, name.end)}, form: section}
		table = descend(root, expression, current)
		if expression.Kind == unstable.ArrayTable {
			table.Kind = List
			table = &Node{} // its elements are not read
		}
	}
	return root, parser.Error()
}

func spanOf(n *unstable.Node) span { return span{int(n.Raw.Offset), int(n.Raw.Offset + n.Raw.Length)} }

func lineEnd(text string, offset int) int {
	if length := strings.IndexAny(text[offset:], "\r\n"); length >= 0 {
		return offset + length
	}
	return len(text)
}

// descend returns the node that the dotted key of an expression leads to. p defines each node on the way.
func descend(n *Node, expression *unstable.Node, p *part) *Node {
	for key := expression.Key(); key.Next(); {
		child := n.Get(string(key.Node().Data))
		if child.Kind == Absent {
			child.Kind = Table
			n.Children = append(n.Children, child)
		}
		child.keys = append(child.keys, spanOf(key.Node()))
		child.parts = append(child.parts, p)
		n = child
	}
	return n
}

func addKeyValue(table *Node, expression *unstable.Node, p *part, text string) {
	n := descend(table, expression, p)
	afterKey := text[n.keys[len(n.keys)-1].end:]
	readValue(n, expression.Value(), len(text)-len(strings.TrimLeft(afterKey, " \t=")), text)
}

// readValue fills in n from the value at start. The parser gives no range for an array or an inline table.
func readValue(n *Node, value *unstable.Node, start int, text string) {
	if value.Kind != unstable.Array && value.Kind != unstable.InlineTable {
		n.Kind, n.Text, n.value = Scalar, string(value.Data), spanOf(value)
		if value.Kind == unstable.String {
			n.Kind = String
		}
		return
	}
	n.Kind = List
	if value.Kind == unstable.InlineTable {
		n.Kind = Table
	}
	next, previous := skipToItem(text, start+1), 0
	for children := value.Children(); children.Next(); next = skipToItem(text, previous) {
		if n.Kind == Table {
			p := &part{span: spanOf(children.Node()), previous: previous}
			addKeyValue(n, children.Node(), p, text)
			previous = p.end
			continue
		}
		element := &Node{}
		readValue(element, children.Node(), next, text)
		n.appendItem(element, next)
		previous = element.value.end
	}
	n.value = span{start, next + 1}
}

// skipToItem returns where the next item, or the closing bracket, starts.
func skipToItem(text string, offset int) int {
	offset = skipFiller(text, offset)
	if text[offset] == ',' {
		return skipFiller(text, offset+1)
	}
	return offset
}
