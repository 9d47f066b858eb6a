package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/ardsign/ardsign/cmd/internal/cli/trustflags"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// followVerdict reports each change on standard error, which clients keep as a log.
func (c *connection) followVerdict(ctx context.Context, watcher *watch.Watcher, v *watch.Verdict) {
	for {
		select {
		case <-v.Outdated.Done():
		case <-ctx.Done():
			return
		}
		v = watcher.Verdict(v.Identifier)
		c.reportVerdict(v)
	}
}

func (c *connection) describeVerdict(v *watch.Verdict) string {
	allowance := v.MCP()
	if allowance.Refusal != nil {
		return allowance.Refusal.Message
	}
	name, tools := v.Identifier, "its tools may change freely"
	if version := v.MCPEntry().Version; version != "" {
		name += " " + version
	}
	if allowance.Filter != nil && len(allowance.Filter.Pins) > 0 {
		tools = "its tools must match a signed or approved list"
	}
	if allowance.Filter != nil && allowance.Filter.Hold != nil {
		tools = "its tools are held as they were first seen"
	}
	var place string
	switch {
	case allowance.Command != nil:
		place = " to run on this machine"
	case c.bare == nil:
		place = " at " + allowance.Endpoint.URL
	case v.Listing() != "":
		place = ", and its publisher lists it as " + v.Listing()
	}
	description := fmt.Sprintf("%s is allowed%s; %s", name, place, tools)
	if exception := v.MCPEntry().Exception; exception != "" {
		description += "; " + allowedByException(exception)
	}
	return description
}

// reportVerdict prints a verdict, unless it reads like the last.
func (c *connection) reportVerdict(v *watch.Verdict) {
	description := c.describeVerdict(v)
	if description == c.lastVerdict {
		return
	}
	c.lastVerdict = description
	if v.MCP().Refusal != nil {
		c.say("error", description)
		c.printDiff(v.Diff)
		lacksRules := slices.ContainsFunc(v.Failures, func(f policy.Failure) bool { return f.Rule == trustflags.NoRules })
		if v.MCP().Refusal.Reason == string(verify.NotSigned) && !lacksRules {
			c.say("hint", pinHint)
		}
		return
	}
	c.everAllowed.Store(true)
	c.notef("%s", description)
	c.credentials.warnOfMissing(v.MCPEntry().Headers)
	for _, name := range v.MCPEntry().Environment {
		if os.Getenv(name) == "" {
			c.warnf("the server's card requires the environment variable %s; set it under the server's env", name)
		}
	}
}

// maxWarnings bounds the memory of what has been printed.
const maxWarnings = 1000

// warnOnce prints only what is new, since a refresh mostly repeats the one before.
func (c *connection) warnOnce(warning string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.warned[warning] && len(c.warned) < maxWarnings {
		c.warned[warning] = true
		c.warnf("%s", warning)
	}
}

func (c *connection) reportRefresh(source string, r gate.Refresh) {
	for _, warning := range r.Warnings {
		c.warnOnce(warning)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.Held > 0 && !c.inGrace[source] {
		c.warnf("%s; the last verdict holds for the grace of %s", r.Doubt, text.Duration(c.trust.Grace))
	}
	c.inGrace[source] = r.Held > 0
}

func (c *connection) reportNotice(n relay.Notice) {
	c.warnf("%s", n.Message)
	c.printDiff(n.Diff)
}

// printDiff prints a server's or a manifest's own text, exactly but escaped.
func (a *app) printDiff(lines []string) {
	for _, line := range lines {
		fmt.Fprintf(a.stderr, "    %s\n", text.Safe(line))
	}
}
