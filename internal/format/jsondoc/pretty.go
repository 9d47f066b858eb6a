package jsondoc

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ardsign/ardsign/internal/base/text"
)

// Structs and maps cannot repeat a name, so the encoder need not look.
var pretty = json.JoinOptions(json.Deterministic(true), jsontext.WithIndent("  "),
	jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Pretty returns a Go value as indented JSON with sorted maps and a final
// newline, safe to show on a terminal.
func Pretty(v any) ([]byte, error) {
	data, err := PrettyPart(v, "")
	return append(data, '\n'), err
}

// PrettyPart is [Pretty] for a value inside a document, on a line that starts with indent.
func PrettyPart(v any, indent string) ([]byte, error) {
	data, err := json.Marshal(v, pretty, jsontext.WithIndentPrefix(indent))
	return text.SafeJSON(data), err
}
