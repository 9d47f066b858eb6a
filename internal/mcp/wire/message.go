// Package wire reads and writes what MCP sends: JSON-RPC messages, the event
// streams that carry them, and the headers that mirror them.
//
// A message is kept as the text that arrived, so that what is checked is what
// is sent. Text that two readers could understand differently is refused.
package wire

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// The methods that a relay must understand.
const (
	Initialize     = "initialize"
	Initialized    = "notifications/initialized"
	Discover       = "server/discover"
	Ping           = "ping"
	Cancelled      = "notifications/cancelled"
	Progress       = "notifications/progress"
	Listen         = "subscriptions/listen"
	Acknowledged   = "notifications/subscriptions/acknowledged"
	ListTools      = "tools/list"
	CallTool       = "tools/call"
	ListPrompts    = "prompts/list"
	GetPrompt      = "prompts/get"
	Complete       = "completion/complete"
	ReadResource   = "resources/read"
	ToolsChanged   = "notifications/tools/list_changed"
	PromptsChanged = "notifications/prompts/list_changed"
)

// The keys of _meta in the era without sessions.
const (
	MetaVersion      = "io.modelcontextprotocol/protocolVersion"
	MetaClient       = "io.modelcontextprotocol/clientInfo"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaSubscription = "io.modelcontextprotocol/subscriptionId"
)

// A Message is one request, notification or response.
type Message struct {
	JSON jsondoc.Value
	// ID is absent in a notification, and in an error that answers no request.
	ID jsondoc.Value
	// Method is "" in a response.
	Method                string
	Params, Result, Error jsondoc.Value
}

// IsRequest reports whether m waits for a response.
func (m Message) IsRequest() bool { return m.Method != "" && m.ID != jsondoc.Absent }

// IsResponse reports whether m is a result or an error.
func (m Message) IsResponse() bool { return m.Method == "" }

// Version returns the protocol version that m carries, which is "" in the era
// of initialize and sessions.
func (m Message) Version() string { return m.Params.Get("_meta", MetaVersion).Text() }

// WithResult returns m with another result.
func (m Message) WithResult(result jsondoc.Value) Message {
	m.Result = result
	m.JSON = m.JSON.Set("result", result)
	return m
}

// A Packet is what one line, body or event holds: a message, or a batch.
type Packet struct {
	Messages []Message
	Batch    bool
}

// Single returns the packet that holds only m.
func Single(m Message) Packet { return Packet{Messages: []Message{m}} }

// String returns the packet as JSON on one line.
func (p Packet) String() string {
	var encoded jsondoc.Value
	if p.Batch {
		items := make([]jsondoc.Value, len(p.Messages))
		for i, m := range p.Messages {
			items[i] = m.JSON
		}
		encoded = jsondoc.Array(items...)
	} else if len(p.Messages) > 0 {
		encoded = p.Messages[0].JSON
	}
	// In valid JSON a line break can only be white space between tokens.
	line := strings.ReplaceAll(string(encoded), "\n", " ")
	return strings.ReplaceAll(line, "\r", " ")
}

// A ParseError says why some text is no packet.
type ParseError struct {
	// Code is the JSON-RPC error that answers it.
	Code int
	Err  error
	// Guess holds the ids and methods that can still be made out, so that whoever
	// waits can be given an error. It must never be passed on.
	Guess Packet
}

func (e *ParseError) Error() string { return e.Err.Error() }
func (e *ParseError) Unwrap() error { return e.Err }

// Parse reads a packet. Its error is a [*ParseError].
func Parse(data []byte) (Packet, error) {
	// Half of a surrogate pair is let through, since JavaScript writes one
	// whenever a string is cut in the middle of an emoji. Bytes that are not UTF-8
	// are not: decoders disagree about what they mean.
	halfPairs := jsontext.AllowInvalidUTF8(true)
	if jsontext.Value(data).IsValid(halfPairs) {
		packet, err := readPacket(data)
		if err == nil && !utf8.Valid(data) {
			err = errors.New("the message is not UTF-8")
		}
		if err != nil {
			return Packet{}, &ParseError{Code: CodeInvalidRequest, Err: err, Guess: packet}
		}
		return packet, nil
	}
	if jsontext.Value(data).IsValid(halfPairs, jsontext.AllowDuplicateNames(true)) {
		packet, _ := readPacket(data) // the duplicate is the fault to report
		err := errors.New("the message has a duplicate member, and readers disagree about which counts")
		return Packet{}, &ParseError{Code: CodeInvalidRequest, Err: err, Guess: packet}
	}
	return Packet{}, &ParseError{Code: CodeParse, Err: errors.New("the message is not JSON")}
}

// readPacket takes valid JSON apart. With an error it returns what it has read.
func readPacket(data []byte) (Packet, error) {
	root := jsondoc.Value(strings.Trim(string(data), " \t\r\n"))
	if !root.IsArray() {
		m, err := readMessage(root)
		return Single(m), err
	}
	if root.IsEmpty() {
		return Packet{}, errors.New("the batch is empty")
	}
	packet := Packet{Batch: true}
	var firstErr error
	for item := range root.Elements() {
		if len(packet.Messages) == limit.Batch.Max {
			return packet, limit.Batch.Exceeded()
		}
		m, err := readMessage(item)
		if firstErr == nil {
			firstErr = err
		}
		packet.Messages = append(packet.Messages, m)
	}
	return packet, firstErr
}

var envelope = []string{"jsonrpc", "id", "method", "params", "result", "error"}

func readMessage(v jsondoc.Value) (Message, error) {
	m := Message{JSON: v}
	var version, method jsondoc.Value
	var ambiguous error
	for name, member := range v.Members() {
		switch name {
		case "jsonrpc":
			version = member
		case "id":
			m.ID = unlessNull(member)
		case "method":
			method = member
		case "params":
			m.Params = member
		case "result":
			m.Result = member
		case "error":
			m.Error = unlessNull(member)
		default:
			if ambiguous == nil {
				ambiguous = CheckName(name, envelope...)
			}
		}
	}
	m.Method = method.Text()
	answers := m.Result != jsondoc.Absent || m.Error != jsondoc.Absent

	switch {
	case m.ID != jsondoc.Absent && !isID(m.ID):
		m.ID = jsondoc.Absent
		return m, errors.New("an id must be a string or a number")
	case ambiguous != nil:
		return m, ambiguous
	case version.Text() != "2.0":
		return m, errors.New("the message is not JSON-RPC 2.0")
	case method != jsondoc.Absent && m.Method == "":
		return m, errors.New("a method must be a name")
	case answers == (m.Method != ""):
		return m, errors.New("a message must have a method, or else a result or an error")
	}
	return m, nil
}

func unlessNull(v jsondoc.Value) jsondoc.Value {
	if v == "null" {
		return jsondoc.Absent
	}
	return v
}

func isID(v jsondoc.Value) bool { return v.IsString() || v[0] == '-' || '0' <= v[0] && v[0] <= '9' }

// CheckName refuses a name that is not one of known, but that a lax reader
// would take for one. Go's encoding/json and .NET ignore case, and a reader in
// C stops at a NUL.
func CheckName(name string, known ...string) error {
	if slices.Contains(known, name) {
		return nil
	}
	folded := fold(name)
	for _, meant := range known {
		if strings.EqualFold(folded, meant) {
			return fmt.Errorf("%q could be read as %q", text.Shorten(name, 100), meant)
		}
	}
	return nil
}

// CheckMembers is [CheckName] for each member of an object.
func CheckMembers(object jsondoc.Value, known ...string) error {
	for name := range object.Members() {
		if err := CheckName(name, known...); err != nil {
			return err
		}
	}
	return nil
}

func fold(name string) string {
	name, _, _ = strings.Cut(name, "\x00")
	name = strings.TrimSpace(name)
	if utf8.RuneCountInString(name) == len(name) {
		return name
	}
	// The way through upper case also catches the dotless and the dotted i.
	return strings.ToLower(strings.ToUpper(name))
}
