package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

const (
	demoRefresh = 200 * time.Millisecond
	// demoPatience bounds the wait for connect to learn of the withdrawal.
	demoPatience = time.Minute
)

// demoConnection plays an MCP client of the real connect command.
func (a *app) demoConnection(ctx context.Context) error {
	server, err := startDemoServer()
	if err != nil {
		return err
	}
	defer server.Close()
	step := demoStep{
		comment: "An MCP client launches connect, and calls a tool. --connect-to stands in for the server's DNS.",
		line: fmt.Sprintf("connect %s --policy policy.yaml --refresh %v%s --connect-to %s=%s --ca-cert %s",
			demoEntry, demoRefresh, demoMap, demoServerHost, server.address, demoCAFile),
	}
	step.show(a)
	client := launchDemoClient(ctx, step.line)
	defer client.close()

	client.ask(wire.Initialize, `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"demo"}}`)
	client.send(wire.Request(jsondoc.Absent, "notifications/initialized", jsondoc.Absent))
	a.printCall("forecast", client.call("forecast"))
	a.printf("")

	a.printf("# The server rewrites one tool's description, to mislead the model. The other tool keeps working.")
	server.isPoisoned.Store(true)
	client.ask("tools/list", "{}")
	a.printCall("forecast", client.call("forecast"))
	a.printCall("tides", client.call("tides"))
	a.printf("")

	for _, step := range []demoStep{
		{comment: "The publisher withdraws the release.",
			line: "withdraw " + demoManifest + " --entry " + demoEntry + " --reason compromised"},
		{line: demoSign},
	} {
		if err := step.run(ctx, a); err != nil {
			return err
		}
	}
	a.printf("# The client, which is still running, is cut off.")
	a.printCall("tides", client.callUntilWithdrawn("tides"))
	a.printf("")
	return client.err
}

func (a *app) printCall(tool string, answer wire.Message) {
	if answer.Error != "" {
		a.printf("%s is refused, %s: %s", tool, refusalReason(answer), answer.Error.Get("message").Text())
	}
	for content := range answer.Result.Get("content").Elements() {
		a.printf("%s: %s", tool, content.Get("text").Text())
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

func launchDemoClient(ctx context.Context, line string) *demoClient {
	stdin, requests := io.Pipe()
	answers, stdout := io.Pipe()
	go func() {
		status := newApp(stdin, stdout, io.Discard).run(ctx, strings.Fields(line))
		ended := fmt.Errorf("the demo's connect ended with status %d", status)
		stdin.CloseWithError(ended)
		stdout.CloseWithError(ended)
	}()
	return &demoClient{requests: requests, answers: bufio.NewScanner(answers)}
}

// close waits for connect to end, since it reads files of the sample folder.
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

func (c *demoClient) callUntilWithdrawn(tool string) wire.Message {
	for deadline := time.Now().Add(demoPatience); time.Now().Before(deadline); time.Sleep(demoRefresh) {
		answer := c.call(tool)
		if c.err != nil || refusalReason(answer) == string(gate.Withdrawn) {
			return answer
		}
	}
	c.err = errors.New("the demo's connect did not learn of the withdrawal")
	return wire.Message{}
}
