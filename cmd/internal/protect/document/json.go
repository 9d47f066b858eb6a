package document

import (
	"fmt"
	"strings"
	"text/scanner"

	"github.com/tailscale/hujson"

	"github.com/ardsign/ardsign/internal/base/limit"
)

// JSON is JSON with comments and trailing commas.
var JSON = &Syntax{parse: parseJSON, assign: ": ", comment: "//"}

func parseJSON(text string) (*Node, error) {
	if err := checkTokens(text); err != nil {
		return nil, err
	}
	root, err := hujson.Parse([]byte(text + "\n")) // hujson wants a comment on the last line ended
	if err != nil {
		// The rest of hujson's message may quote a secret.
		var number int
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d", &number)
		return nil, fmt.Errorf("line %d: not valid JSON", min(number, lineAt(text, len(text)-1)))
	}
	return jsonNode(root), nil
}

// checkTokens keeps hujson, which has no limit, within the stack, and refuses a comment that may
// hide a server. Go has the same strings and comments.
func checkTokens(text string) error {
	tokens := new(scanner.Scanner).Init(strings.NewReader(text))
	tokens.Mode = scanner.ScanStrings | scanner.ScanComments
	tokens.Error = func(*scanner.Scanner, string) {}
	for depth := 0; depth <= limit.Depth.Max; {
		switch tokens.Scan() {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case scanner.Comment:
			if endsEarly(tokens.TokenText()) {
				return fmt.Errorf("line %d: a comment holds a line end other than LF or CRLF", tokens.Line)
			}
		case scanner.EOF:
			return nil
		}
	}
	return fmt.Errorf("line %d: %w", tokens.Line, limit.Depth.Exceeded())
}

// endsEarly reports whether some clients would end a comment before hujson does.
func endsEarly(comment string) bool {
	return strings.HasPrefix(comment, "//") && strings.ContainsAny(strings.TrimSpace(comment), "\r\u2028\u2029")
}

func jsonNode(v hujson.Value) *Node {
	n := &Node{Kind: Scalar, value: span{v.StartOffset, v.EndOffset}}
	switch value := v.Value.(type) {
	case *hujson.Object:
		n.Kind = Table
		for _, member := range value.Members {
			child := jsonNode(member.Value)
			child.Name = member.Name.Value.(hujson.Literal).String()
			child.keys = []span{{member.Name.StartOffset, member.Name.EndOffset}}
			n.appendItem(child, member.Name.StartOffset)
		}
	case *hujson.Array:
		n.Kind = List
		for _, element := range value.Elements {
			n.appendItem(jsonNode(element), element.StartOffset)
		}
	case hujson.Literal:
		n.Text = value.String()
		if value.Kind() == '"' {
			n.Kind = String
		}
	}
	return n
}

func lineAt(text string, offset int) int { return strings.Count(text[:max(offset, 0)], "\n") + 1 }
