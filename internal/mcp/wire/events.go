package wire

import (
	"bufio"
	"bytes"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
)

// An Event is one event of a text/event-stream. One that is all zero stands for
// a comment, with which a server keeps a connection open.
type Event struct {
	Type  string
	ID    string
	Retry time.Duration
	Data  []byte
}

// AppendEvent appends an event whose data is one line. A relay writes each event
// anew, so that no client can split the stream otherwise than the relay did.
func AppendEvent(out []byte, id string, retry time.Duration, data string) []byte {
	if id == "" && retry == 0 && data == "" {
		return append(out, ":\n\n"...)
	}
	if data != "" {
		out = append(out, "event: message\n"...)
	}
	if id != "" {
		out = append(out, "id: "+id+"\n"...)
	}
	if retry > 0 {
		out = append(out, "retry: "+strconv.FormatInt(retry.Milliseconds(), 10)+"\n"...)
	}
	out = append(out, "data: "...)
	out = append(out, data...)
	return append(out, "\n\n"...)
}

// An EventReader reads a text/event-stream, as the HTML standard defines it.
type EventReader struct {
	in      *bufio.Reader
	started bool
	// afterCR says that a line feed, if it comes next, ends no further line.
	afterCR bool
}

// NewEventReader returns a reader of the stream r.
func NewEventReader(r io.Reader) *EventReader {
	return &EventReader{in: bufio.NewReaderSize(r, 1024)}
}

// Next returns the next event, or io.EOF. An event that the end of the stream
// cuts short is dropped, as the standard demands.
func (r *EventReader) Next() (Event, error) {
	// Field names, an id and comments may come on top of the largest message.
	const overhead = 4 << 10
	room := int(limit.Message.Max) + overhead

	var event Event
	for inEvent := false; ; {
		line, err := r.line(room)
		if err != nil {
			return Event{}, err
		}
		room -= len(line) + 1
		switch {
		case len(line) == 0:
			return event, nil
		case line[0] == ':' && !inEvent:
			return Event{}, nil
		}
		inEvent = true
		name, value, _ := bytes.Cut(line, []byte(":"))
		event.set(string(name), bytes.TrimPrefix(value, []byte(" ")))
	}
}

func (e *Event) set(field string, value []byte) {
	switch field {
	case "event":
		e.Type = string(value)
	case "id":
		if !strings.Contains(string(value), "\x00") {
			e.ID = string(value)
		}
	case "retry":
		milliseconds, err := strconv.ParseUint(string(value), 10, 31)
		if err == nil {
			e.Retry = time.Duration(milliseconds) * time.Millisecond
		}
	case "data":
		if e.Data == nil {
			e.Data = value
		} else {
			e.Data = append(append(e.Data, '\n'), value...)
		}
	}
}

// line reads up to a CR, an LF or both. It never waits for the LF after a CR,
// since that would hold back an event that is complete.
func (r *EventReader) line(room int) ([]byte, error) {
	line := []byte{}
	for {
		if _, err := r.in.Peek(1); err != nil {
			return nil, err
		}
		buffered, _ := r.in.Peek(r.in.Buffered())
		if r.afterCR && buffered[0] == '\n' {
			r.afterCR = false
			_, _ = r.in.Discard(1) // it is buffered
			continue
		}
		r.afterCR = false

		end := lineEnd(buffered)
		if len(line)+end > room {
			return nil, limit.Message.Exceeded()
		}
		line = append(line, buffered[:end]...)
		if end == len(buffered) {
			_, _ = r.in.Discard(end)
			continue
		}
		r.afterCR = buffered[end] == '\r'
		_, _ = r.in.Discard(end + 1)

		if !r.started {
			r.started = true
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		return line, nil
	}
}

// lineEnd returns the offset of the first CR or LF, or else the length.
func lineEnd(data []byte) int {
	data, _, _ = bytes.Cut(data, []byte("\n"))
	data, _, _ = bytes.Cut(data, []byte("\r"))
	return len(data)
}
