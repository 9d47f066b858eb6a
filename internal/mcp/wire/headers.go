package wire

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// The headers of streamable HTTP, spelled as net/http does.
const (
	HeaderSession     = "Mcp-Session-Id"
	HeaderVersion     = "Mcp-Protocol-Version"
	HeaderMethod      = "Mcp-Method"
	HeaderName        = "Mcp-Name"
	HeaderParamPrefix = "Mcp-Param-"
	HeaderLastEvent   = "Last-Event-Id"
)

// Name returns the tool, prompt, resource or task that m is about, or "".
func (m Message) Name() string {
	switch m.Method {
	case CallTool, GetPrompt:
		return m.Params.Get("name").Text()
	case ReadResource:
		return m.Params.Get("uri").Text()
	case "tasks/get", "tasks/update", "tasks/cancel":
		return m.Params.Get("taskId").Text()
	}
	return ""
}

// Mirror sets the headers that repeat a request of the era without sessions.
func Mirror(header http.Header, m Message, params []Param) {
	header.Set(HeaderVersion, encodeValue(m.Version()))
	header.Set(HeaderMethod, encodeValue(m.Method))
	if name := m.Name(); name != "" {
		header.Set(HeaderName, encodeValue(name))
	}
	for _, p := range params {
		if value, ok := p.valueIn(m); ok {
			header.Set(HeaderParamPrefix+p.Header, encodeValue(value))
		}
	}
}

// CheckMirror refuses headers that say otherwise than m, since whatever stands
// behind the relay might act on them. A missing header is the server's to refuse.
func CheckMirror(header http.Header, m Message) error {
	if err := checkHeader(header, HeaderMethod, m.Method); err != nil {
		return err
	}
	if version := m.Version(); version != "" {
		if err := checkHeader(header, HeaderVersion, version); err != nil {
			return err
		}
	}
	// An extension's method may put another of its parameters in Mcp-Name.
	if m.Name() == "" && m.Method != CallTool && m.Method != GetPrompt {
		return nil
	}
	return checkHeader(header, HeaderName, m.Name())
}

// CheckParams is [CheckMirror] for the arguments that a tool has mirrored.
func CheckParams(header http.Header, m Message, params []Param) error {
	for _, p := range params {
		name := HeaderParamPrefix + p.Header
		value, _ := p.valueIn(m)
		// An integer may be spelled in another way, such as 42.0.
		if !p.argumentIn(m).IsString() && value != "" && canonicalLiteral(header.Get(name)) == value {
			value = header.Get(name)
		}
		if err := checkHeader(header, name, value); err != nil {
			return err
		}
	}
	return nil
}

func checkHeader(header http.Header, name, want string) error {
	for _, value := range header.Values(name) {
		decoded, ok := decodeValue(value)
		if !ok || decoded != want {
			return fmt.Errorf("the header %s does not agree with the body", name)
		}
	}
	return nil
}

// The marks around a header's value in Base64.
const (
	encodedStart = "=?base64?"
	encodedEnd   = "?="
)

func cutMarks(value string) (inner string, marked bool) {
	inner, starts := strings.CutPrefix(value, encodedStart)
	inner, ends := strings.CutSuffix(inner, encodedEnd)
	return inner, starts && ends
}

func encodeValue(value string) string {
	_, marked := cutMarks(value)
	unprintable := strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' })
	if !marked && !unprintable && strings.TrimSpace(value) == value {
		return value
	}
	return encodedStart + base64.StdEncoding.EncodeToString([]byte(value)) + encodedEnd
}

func decodeValue(value string) (string, bool) {
	inner, marked := cutMarks(value)
	if !marked {
		return value, true
	}
	decoded, err := base64.StdEncoding.DecodeString(inner)
	return string(decoded), err == nil
}

// A Param is an argument that a tool wants repeated in a header.
type Param struct {
	Header string   // after "Mcp-Param-"
	Path   []string // of members, below the arguments
}

// Params returns what a tool's definition marks with x-mcp-header. A mark that
// is no header name is skipped.
func Params(tool jsondoc.Value) []Param {
	if !strings.Contains(string(tool), "x-mcp-header") {
		return nil
	}
	return appendParams(nil, tool.Get("inputSchema"), nil)
}

func appendParams(params []Param, schema jsondoc.Value, parent []string) []Param {
	if len(parent) > limit.Depth.Max {
		return params
	}
	for name, property := range schema.Get("properties").Members() {
		path := append(slices.Clip(parent), strings.Clone(name))
		header := property.Get("x-mcp-header").Text()
		if httpguts.ValidHeaderFieldName(header) {
			params = append(params, Param{Header: strings.Clone(header), Path: path})
		}
		params = appendParams(params, property, path)
	}
	return params
}

func (p Param) argumentIn(m Message) jsondoc.Value { return m.Params.Get("arguments").Get(p.Path...) }

// valueIn returns the argument as a header holds it, before any Base64.
func (p Param) valueIn(m Message) (value string, present bool) {
	argument := unlessNull(p.argumentIn(m))
	if argument.IsString() {
		return argument.Text(), true
	}
	value = Key(argument)
	return value, value != ""
}
