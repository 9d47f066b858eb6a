package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// A LineReader reads the packets of the stdio transport, one to a line.
type LineReader struct{ in *bufio.Reader }

// NewLineReader returns a reader of r.
func NewLineReader(r io.Reader) *LineReader { return &LineReader{bufio.NewReaderSize(r, 64<<10)} }

// Next returns the next line that is not blank, or io.EOF. A line over the limit
// is skipped with a [*ParseError], and the reader can go on.
func (r *LineReader) Next() ([]byte, error) {
	for {
		line, err := r.line()
		// PowerShell starts what it pipes with a byte order mark.
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF")))
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return nil, err
		case len(line) > 0:
			return line, nil
		case err != nil:
			return nil, err
		}
	}
}

func (r *LineReader) line() ([]byte, error) {
	var line []byte
	for {
		chunk, err := r.in.ReadSlice('\n')
		line = append(line, chunk...)
		full := errors.Is(err, bufio.ErrBufferFull)
		if int64(len(bytes.TrimRight(line, "\r\n"))) > limit.Message.Max {
			return nil, r.skipRest(line, full)
		}
		if !full {
			return line, err
		}
	}
}

// skipRest drops a long line, but looks at its ends for the id that waits.
func (r *LineReader) skipRest(start []byte, more bool) error {
	const tailSize = 256
	tail := bytes.Clone(start[len(start)-tailSize:])
	for more {
		chunk, err := r.in.ReadSlice('\n')
		tail = append(tail, chunk...)
		tail = bytes.Clone(tail[len(tail)-tailSize:])
		more = errors.Is(err, bufio.ErrBufferFull)
	}

	m := leadingMembers(start)
	if match := trailingID().FindSubmatch(tail); match != nil && m.ID == jsondoc.Absent {
		m.ID = jsondoc.Value(match[1])
	}
	return &ParseError{Code: CodeInvalidRequest, Err: limit.Message.Exceeded(), Guess: Single(m)}
}

// trailingID finds an id that is a message's last member, where the TypeScript SDK puts it.
var trailingID = lazy.Regexp(`"id":\s*(0|[1-9][0-9]*|"[\w-]*")\s*(,\s*"jsonrpc":\s*"2\.0"\s*)?\}\s*$`)

// leadingMembers reads an id from the start of a message, and whether it is a result.
func leadingMembers(start []byte) Message {
	var m Message
	decoder := jsontext.NewDecoder(bytes.NewBuffer(start[:4<<10]))
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return m
	}
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return m
		}
		name := token.String()
		if name == "result" {
			m.Result = "{}"
		}
		value, err := decoder.ReadValue()
		if err != nil {
			return m
		}
		if name == "id" && isID(jsondoc.Value(value)) {
			m.ID = jsondoc.Value(value)
		}
	}
}
