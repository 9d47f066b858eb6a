package testmcp

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// patience is how long a test waits for what must happen. It only turns a hang
// into a failure.
const patience = time.Minute

// A Client speaks MCP over stdio. It fails its test on a line that is not protocol.
type Client struct {
	// Capabilities are those that the client declares. Set them before the first request.
	Capabilities jsondoc.Value

	tb  testing.TB
	era Era
	out io.Writer

	mu     sync.Mutex
	nextID int64
	// unread holds the packets that nothing has taken yet.
	unread []wire.Packet
	// arrived is closed, and replaced, with each packet.
	arrived chan struct{}
}

// NewClient returns a client that writes to out, and reads in until it ends.
func NewClient(tb testing.TB, era Era, in io.Reader, out io.Writer) *Client {
	c := &Client{Capabilities: "{}", tb: tb, era: era, out: out, arrived: make(chan struct{})}
	go c.read(in)
	return c
}

func (c *Client) read(in io.Reader) {
	lines := bufio.NewReader(in)
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		packet, err := wire.Parse(line)
		if err != nil {
			c.tb.Errorf("a line is not protocol: %v: %.200s", err, line)
			continue
		}
		c.mu.Lock()
		c.unread = append(c.unread, packet)
		close(c.arrived)
		c.arrived = make(chan struct{})
		c.mu.Unlock()
	}
}

// Write sends any line.
func (c *Client) Write(line string) {
	if _, err := io.WriteString(c.out, line+"\n"); err != nil {
		c.tb.Errorf("the relay has stopped reading: %v", err)
	}
}

// Request returns a request with a new id, in the client's era.
func (c *Client) Request(method, params string) wire.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nextID++
	encoded := jsondoc.Value(params)
	if c.era == Stateless {
		meta := encoded.Get("_meta").SetText(wire.MetaVersion, string(Stateless)).Set(wire.MetaCapabilities, c.Capabilities)
		encoded = encoded.Set("_meta", meta)
	}
	return wire.Request(jsondoc.Int(c.nextID), method, encoded)
}

// Send sends a request, and returns its id.
func (c *Client) Send(method, params string) jsondoc.Value {
	m := c.Request(method, params)
	c.Write(string(m.JSON))
	return m.ID
}

// Ask sends a request, and waits for its response.
func (c *Client) Ask(method, params string) wire.Message {
	c.tb.Helper()
	return c.Response(c.Send(method, params))
}

// Call calls a tool. It returns the text of the result, or the error's code and reason.
func (c *Client) Call(tool string) string {
	c.tb.Helper()
	return Summary(c.Ask(wire.CallTool, string(jsondoc.Absent.SetText("name", tool))))
}

// Summary returns the text of a call's result, or an error's code and reason.
func Summary(response wire.Message) string {
	for content := range response.Result.Get("content").Elements() {
		return content.Get("text").Text()
	}
	return strings.TrimSpace(string(response.Error.Get("code")) + " " + response.Error.Get("data", "reason").Text())
}

// Names lists "tools" or "prompts", and returns the names on the first page.
func (c *Client) Names(member string) string {
	c.tb.Helper()
	var names []string
	for definition := range c.Ask(member+"/list", "{}").Result.Get(member).Elements() {
		names = append(names, definition.Get("name").Text())
	}
	return strings.Join(names, " ")
}

// Greet opens the conversation as its era does, and returns the response.
func (c *Client) Greet() wire.Message {
	c.tb.Helper()
	if c.era == Stateless {
		return c.Ask(wire.Discover, "{}")
	}
	response := c.Ask(wire.Initialize,
		`{"protocolVersion":"`+string(c.era)+`","capabilities":`+string(c.Capabilities)+
			`,"clientInfo":{"name":"test","version":"1"}}`)
	c.Write(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return response
}

// Subscribe asks to be told of changes, in the era in which a client must ask.
func (c *Client) Subscribe() {
	c.tb.Helper()
	if c.era == Stateless {
		c.Send(wire.Listen, `{"notifications":{"toolsListChanged":true,"promptsListChanged":true}}`)
		c.Await(wire.Acknowledged)
	}
}

// Response waits for the response to a request or, if id is absent, to none.
func (c *Client) Response(id jsondoc.Value) wire.Message {
	c.tb.Helper()
	answers := func(m wire.Message) bool { return m.IsResponse() && wire.Key(m.ID) == wire.Key(id) }
	return c.Packet("the response to "+string(id), answers).Messages[0]
}

// Await waits for a notification or a request from the server.
func (c *Client) Await(method string) wire.Message {
	c.tb.Helper()
	return c.Packet(method, func(m wire.Message) bool { return m.Method == method }).Messages[0]
}

// Packet waits for a packet that holds a wanted message, and takes it.
func (c *Client) Packet(what string, wanted func(wire.Message) bool) wire.Packet {
	c.tb.Helper()
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for {
		c.mu.Lock()
		i := slices.IndexFunc(c.unread, func(p wire.Packet) bool { return slices.ContainsFunc(p.Messages, wanted) })
		if i >= 0 {
			packet := c.unread[i]
			c.unread = slices.Delete(c.unread, i, i+1)
			c.mu.Unlock()
			return packet
		}
		arrived := c.arrived
		c.mu.Unlock()
		select {
		case <-arrived:
		case <-timeout.C:
			c.tb.Fatalf("%s never came; unread: %.2000s", what, c.Unread())
		}
	}
}

// Unread takes the packets that nothing has waited for, a line for each.
func (c *Client) Unread() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var lines strings.Builder
	for _, packet := range c.unread {
		lines.WriteString(packet.String() + "\n")
	}
	c.unread = nil
	return lines.String()
}

// Eventually waits until something that must happen has.
func Eventually(tb testing.TB, what string, happened func() bool) {
	tb.Helper()
	for start := time.Now(); !happened(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > patience {
			tb.Fatalf("still waiting until %s", what)
		}
	}
}
