package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

var packets = map[string]string{
	`{"jsonrpc":"2.0","id":1,"method":"ping"}`:                  "",
	`{"jsonrpc":"2.0","id":"a","result":null,"error":null}`:     "",
	`[{"jsonrpc":"2.0","method":"a","params":{"x":"\ud83d"}}] `: "",

	`{"jsonrpc":"2.0","id":1,"method":"ping"} {}`:           "not JSON",
	`{"jsonrpc":"2.0","id":1,"method":"a","method":"b"}`:    "duplicate member",
	`{"jsonrpc":"2.0","id":1,"İD":2,"method":"ping"}`:       `could be read as "id"`,
	`{"jsonrpc":"2.0","id":{},"method":"ping"}`:             "an id must be",
	`{"jsonrpc":"2.0","id":1,"method":["ping"],"result":1}`: "a method must be",
	`{"jsonrpc":"2.0","id":1}`:                              "must have a method",
	`{"id":1,"method":"ping"}`:                              "not JSON-RPC 2.0",
	`[[{"jsonrpc":"2.0","method":"ping"}]]`:                 "not JSON-RPC 2.0",
	"{\"jsonrpc\":\"2.0\",\"method\":\"\xc1\xa1\"}":         "not UTF-8",

	"[" + strings.Repeat(`{"jsonrpc":"2.0","method":"a"},`, 100) + "1]": "messages per batch",
}

func TestParse(t *testing.T) {
	for text, want := range packets {
		_, err := Parse([]byte(text))
		testpub.WantError(t, err, want)
	}
}

// FuzzParse holds Parse to encoding/json, which ignores case and takes the last
// duplicate: whatever is admitted, such a reader must see the same method.
func FuzzParse(f *testing.F) {
	for text := range packets {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		packet, err := Parse(data)
		if err != nil {
			return
		}
		line := packet.String()
		again, err := Parse([]byte(line))
		if err != nil || len(again.Messages) != len(packet.Messages) || strings.ContainsAny(line, "\r\n") {
			t.Fatalf("%q does not read back: %v", line, err)
		}
		for _, m := range packet.Messages {
			var lax struct{ Method string }
			if err := json.Unmarshal([]byte(m.JSON), &lax); err != nil || lax.Method != m.Method {
				t.Errorf("%s: a lax reader sees %q, %v", m.JSON, lax.Method, err)
			}
		}
	})
}

// FuzzNumbers holds Key to exact arithmetic.
func FuzzNumbers(f *testing.F) {
	for _, pair := range [][2]string{
		{"1", "1.0"}, {"-0", "0e9"}, {"100", "1E+2"}, {"0.001", "10e-4"}, {"1e30", "10e29"},
		{"9007199254740993", "9007199254740992"}, {"1e400", "1e401"}, {"-1.5", "1.5"},
	} {
		f.Add(pair[0], pair[1])
	}
	number := func(s string) (*big.Rat, bool) {
		_, power, _ := strings.Cut(strings.ToLower(s), "e")
		if len(power) > 4 || !json.Valid([]byte(s)) {
			return nil, false
		}
		return new(big.Rat).SetString(s)
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		x, isX := number(a)
		y, isY := number(b)
		if isX && isY && (x.Cmp(y) == 0) != (Key(jsondoc.Value(a)) == Key(jsondoc.Value(b))) {
			t.Errorf("%s is %s, and %s is %s", a, Key(jsondoc.Value(a)), b, Key(jsondoc.Value(b)))
		}
	})
}

func TestCanonical(t *testing.T) {
	got, err := Canonical(`{ "b": [1.0, "\u0061\ud800"], "\u0061": "\/" }`)
	if got != `{"a":"/","b":[1,"\u0061\ud800"]}` || err != nil {
		t.Errorf("%s, %v", got, err)
	}
	_, err = Canonical(jsondoc.Value(strings.Repeat("[", 200) + strings.Repeat("]", 200)))
	testpub.WantError(t, err, "JSON depth")
}

func readEvents(r io.Reader) (events []string) {
	for reader := NewEventReader(r); ; {
		e, err := reader.Next()
		if err != nil {
			return events
		}
		if e.Type != "" || e.ID != "" || e.Retry != 0 || len(e.Data) > 0 {
			events = append(events, fmt.Sprintf("%s|%s|%v|%s", e.Type, e.ID, e.Retry, e.Data))
		}
	}
}

const stream = "\uFEFFdata: a\n\n: comment\nevent: endpoint\ndata:b\n: inside\ndata:  c\nid: 7\nretry: 50\nother\n\ndata: cut short\n"

func TestEventsWithAnyLineEnds(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		got := readEvents(strings.NewReader(strings.ReplaceAll(stream, "\n", end)))
		if strings.Join(got, ";") != "||0s|a;endpoint|7|50ms|b\n c" {
			t.Errorf("%q: %q", end, got)
		}
	}
}

func FuzzEvents(f *testing.F) {
	f.Add(stream)
	f.Add("id: 1\r\n\rdata\r\r\nretry: -1\n\n")
	f.Fuzz(func(t *testing.T, text string) {
		whole := readEvents(strings.NewReader(text))
		slowly := readEvents(iotest.OneByteReader(strings.NewReader(text)))
		if fmt.Sprint(whole) != fmt.Sprint(slowly) {
			t.Errorf("read whole it is %q, and byte by byte %q", whole, slowly)
		}
	})
}

func FuzzLines(f *testing.F) {
	f.Add("\uFEFF{}\r\n\n  \n[]")
	f.Fuzz(func(t *testing.T, text string) {
		for reader := NewLineReader(strings.NewReader(text)); ; {
			line, err := reader.Next()
			if errors.Is(err, io.EOF) {
				return
			}
			if len(line) == 0 || strings.Contains(string(line), "\n") || !strings.Contains(text, string(line)) {
				t.Fatalf("the line %q, and error %v", line, err)
			}
		}
	})
}
