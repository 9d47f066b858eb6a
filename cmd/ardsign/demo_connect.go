package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/verify"
)

const (
	demoRefresh = 200 * time.Millisecond
	// demoPatience bounds the wait for connect to learn of a change to the site.
	demoPatience = time.Minute
)

// playClient plays an MCP client of the real connect command.
func (d *demo) playClient(ctx context.Context) {
	d.print("\n# An MCP client launches connect, and calls a tool.")
	d.show("connect " + demoEntry)
	client := launchDemoClient(ctx, d.args("connect "+demoEntry))
	defer client.close()
	client.ask(wire.Initialize, `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"demo"}}`)
	client.send(wire.Request(jsondoc.Absent, "notifications/initialized", jsondoc.Absent))
	d.printCall("forecast", client.call("forecast"))

	d.print("\n# The server rewrites that tool's description, to mislead the model.")
	d.server.isPoisoned.Store(true)
	client.ask("tools/list", "{}")
	d.printCall("forecast", client.call("forecast"))

	d.print("\n# A thief takes over the site, and signs it with a new key. The consumer has been there before.")
	d.err = cmp.Or(d.err, os.Rename("site", "../site"), os.Rename("../thief/site", "site"))
	d.awaitRefusal(client, gate.KeyChanged)

	d.print("\n# With its site back, the publisher withdraws the entry and releases again. The client learns of it.")
	d.err = cmp.Or(d.err, os.Rename("site", "../thief/site"), os.Rename("../site", "site"))
	d.run(ctx, "withdraw --entry "+demoEntry+" --reason compromised")
	d.output(ctx, "release")
	d.awaitRefusal(client, gate.Withdrawn)
}

// awaitRefusal calls the tool that has not changed until it is refused for a reason.
func (d *demo) awaitRefusal(client *demoClient, reason verify.Reason) {
	for deadline := time.Now().Add(demoPatience); d.err == nil; time.Sleep(demoRefresh) {
		answer := client.call("tides")
		if refusalReason(answer) == string(reason) {
			d.printCall("tides", answer)
			return
		}
		d.err = client.err
		if time.Now().After(deadline) {
			d.err = fmt.Errorf("the demo's connect did not refuse a call as %s", reason)
		}
	}
}

func (d *demo) printCall(tool string, answer wire.Message) {
	if answer.Error != "" {
		d.print(fmt.Sprintf("%s is refused, %s: %s", tool, refusalReason(answer), answer.Error.Get("message").Text()))
	}
	for content := range answer.Result.Get("content").Elements() {
		d.print(tool + ": " + content.Get("text").Text())
	}
}

func refusalReason(answer wire.Message) string { return answer.Error.Get("data", "reason").Text() }

// A demoClient speaks to connect over pipes. After its first failure, which
// stays in err, it does nothing.
type demoClient struct {
	requests *io.PipeWriter
	answers  *bufio.Scanner
	lastID   int64
	err      error
}

func launchDemoClient(ctx context.Context, args []string) *demoClient {
	stdin, requests := io.Pipe()
	answers, stdout := io.Pipe()
	go func() {
		status := newApp(stdin, stdout, io.Discard).run(ctx, args)
		ended := fmt.Errorf("the demo's connect ended with status %d", status)
		stdin.CloseWithError(ended)
		stdout.CloseWithError(ended)
	}()
	return &demoClient{requests: requests, answers: bufio.NewScanner(answers)}
}

// close waits for connect to end, since it reads files of the demo's folder.
func (c *demoClient) close() {
	c.requests.Close()
	for c.answers.Scan() {
	}
}

func (c *demoClient) send(m wire.Message) {
	if c.err == nil {
		_, c.err = fmt.Fprintln(c.requests, m.JSON)
	}
}

// ask sends a request, and passes over the notifications before its answer.
func (c *demoClient) ask(method string, params jsondoc.Value) wire.Message {
	c.lastID++
	c.send(wire.Request(jsondoc.Int(c.lastID), method, params))
	for c.err == nil && c.answers.Scan() {
		var packet wire.Packet
		packet, c.err = wire.Parse(c.answers.Bytes())
		if c.err == nil && packet.Messages[0].IsResponse() {
			return packet.Messages[0]
		}
	}
	if c.err == nil {
		c.err = c.answers.Err()
	}
	return wire.Message{}
}

func (c *demoClient) call(tool string) wire.Message {
	return c.ask("tools/call", jsondoc.Absent.SetText("name", tool))
}
