// Package jsondoc reads and edits JSON without losing a byte of it.
//
// [Parse] admits I-JSON only, so that every reader of a document sees the same
// members. A [Value] is a slice of the admitted text and is taken apart on
// demand, which keeps memory close to the size of the file. Edits make new
// values with no regard to layout; [Document.Render] puts the author's back.
package jsondoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

const whitespace = " \t\r\n"

// A Document is the text of a JSON file.
type Document struct {
	Text string // in UTF-8, with the whitespace around the root
	Root Value
}

// Parse reads a file, which may start with a byte order mark.
func Parse(data []byte) (Document, error) { return parse(data, text.DecodeString) }

// ParseUTF8 reads JSON that a program wrote, where no mark is allowed.
func ParseUTF8(data []byte) (Document, error) {
	return parse(data, func(data []byte) (string, error) { return string(data), nil })
}

// sharedWork is the size from which a second core is worth waking.
const sharedWork = 256 << 10

func parse(data []byte, decode func([]byte) (string, error)) (Document, error) {
	var s string
	var decodeErr, syntaxErr error
	var deepAt int
	parallel.Each(2, 1+min(len(data)/sharedWork, 1), func(job int) {
		if job == 0 {
			syntaxErr = validate(data)
			return
		}
		s, decodeErr = decode(data)
		deepAt = tooDeep(s)
	})
	switch {
	case decodeErr != nil:
		return Document{}, decodeErr
	case s != string(data): // what was validated was not the text
		return ParseUTF8([]byte(s))
	case syntaxErr != nil:
		return Document{}, syntaxErr
	case deepAt >= 0:
		return Document{}, fmt.Errorf("%s: %w", position(data, deepAt), limit.Depth.Exceeded())
	}
	return Document{Text: s, Root: Value(strings.Trim(s, whitespace))}, nil
}

func validate(data []byte) error {
	dec := jsontext.NewDecoder(bytes.NewBuffer(data))
	if _, err := dec.ReadValue(); err != nil {
		return syntaxError(data, err)
	}
	if rest := bytes.TrimLeft(data[dec.InputOffset():], whitespace); len(rest) > 0 {
		return problem.BadInput.Errorf("%s: more text follows the JSON value", position(data, len(data)-len(rest))).
			WithHint("a file holds one value; look for a stray bracket")
	}
	return nil
}

func syntaxError(data []byte, err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		if errors.Is(err, io.EOF) {
			return problem.BadInput.Errorf("line 1, column 1: it is empty").WithHint("it should hold a JSON object")
		}
		return err
	}
	offset := min(int(syntax.ByteOffset), len(data))
	at := position(data, offset)
	switch cause := syntax.Err.Error(); {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return problem.BadInput.Errorf("%s: duplicate member %s", at, syntax.JSONPointer).
			WithHint("keep one of the two: readers disagree about which counts")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return problem.BadInput.Errorf("%s: the JSON ends too early", at).
			WithHint("the file is cut short, or a bracket or quote is not closed")
	case strings.Contains(cause, "depth"):
		return fmt.Errorf("%s: %w", at, limit.Depth.Exceeded())
	case strings.Contains(cause, "UTF-8"), strings.Contains(cause, `'\x00'`):
		return problem.BadInput.Errorf("%s: not UTF-8: %s", at, cause).WithHint("save the file as UTF-8")
	case bytes.HasPrefix(data[offset:], []byte("<")):
		return problem.BadInput.Errorf("%s: this is HTML, not JSON", at).
			WithHint("a site may answer a missing path with a page; check that the file is deployed")
	default:
		return problem.BadInput.Errorf("%s: %s", at, cause).
			WithHint("JSON has straight double quotes, no comments, and no comma before a closing bracket")
	}
}

func position(data []byte, offset int) string {
	before := data[:offset]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("line %d, column %d", bytes.Count(before, []byte("\n"))+1, utf8.RuneCount(line)+1)
}
