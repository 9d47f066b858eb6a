package protect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/protect/document"
	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
)

// transports are the types of a server that connect can reach by its URL.
var transports = []string{"", "http", "sse", "streamable-http", "streamableHttp", "streamable_http", "remote"}

// A remote is what connect needs to reach a server at a URL.
type remote struct {
	flags []string
	// settings go into the environment. passed names the variables that Codex must pass on from its own.
	settings []setting
	passed   []string
}

// types returns the usual type of a URL and that of a command.
func (e *entry) types() (ofURL, ofCommand string) {
	if e.isOpencode() {
		return "remote", "local"
	}
	return "http", "stdio"
}

func (e *entry) wrapURL(program string) error {
	key, transport := e.urlKeys()[0], e.Get("type").Text
	if !slices.Contains(transports, transport) {
		return errors.New("its type is neither http nor sse")
	}
	address, settings, err := splitURL(e.Get(key).Text, e.Raw(key))
	if err != nil {
		return err
	}
	r := &remote{settings: settings}
	if err := r.readHeaders(e); err != nil {
		return err
	}
	if err := r.readOAuth(e); err != nil {
		return err
	}

	clippings := e.clipRemote(r)
	var m memo
	ofURL, ofCommand := e.types()
	if transport != "" && transport != ofURL {
		m.transport = transport
	}
	if key != "url" {
		m.key = key
	}
	words := append(e.connect(address), quoteAll(r.flags...)...)
	e.Rename("command", key)
	if e.isOpencode() {
		e.Set(document.ListOf(append(quoteAll(program), words...)...), "command")
	} else {
		e.Set(document.Quote(program), "command")
		e.Add(e.Member("args", document.ListOf(words...)), "command")
	}
	if transport != "" {
		e.Set(document.QuoteLike(e.Raw("type"), ofCommand), "type")
	}
	if len(r.passed) > 0 {
		e.Add(e.Member("env_vars", document.ListOf(quoteAll(r.passed...)...)), "args")
	}
	e.addVariables(r.settings, m, clippings)
	return nil
}

// clipRemote takes out the members that a command cannot have. The headers become the environment.
func (e *entry) clipRemote(r *remote) []document.Clipping {
	secret := e.Raw(e.oauthSecret()...)
	clippings := e.clip("command", "args", "auth", "oauth", "oauth_resource", "bearer_token_env_var", "env_http_headers")
	clippings = append(e.clipEmpty(e.envKey(), e.headersKey()), clippings...)
	clippings = append(e.moveHeaders(r), clippings...)
	for i, c := range clippings {
		if len(secret) > len(`""`) {
			clippings[i].Text = strings.ReplaceAll(c.Text, secret, "<"+credential.SecretVariable+">")
		}
	}
	return clippings
}

// undo puts back an entry that protect wrote, and leaves any other alone.
func (e *entry) undo() error {
	c, found := e.call()
	if !found {
		return nil
	}
	m := parseMemo(e.Get(e.envKey(), memoVariable).Text)
	e.takeVariable(memoVariable)
	values := map[string]string{}
	for i, clipping := range m.clippings {
		m.clippings[i].Text = placeholder().ReplaceAllStringFunc(clipping.Text, func(bracketed string) string {
			if values[bracketed] == "" {
				values[bracketed] = e.takeVariable(strings.Trim(bracketed, "<>"))
			}
			return values[bracketed]
		})
	}
	if c.hasURL() {
		e.unwrapURL(c, m)
	} else {
		e.unwrapCommand(c, m)
	}
	for _, clipping := range m.clippings {
		e.Paste(clipping)
	}
	if e.Err != nil || e.checkUnambiguous() != nil {
		return errors.New("it has been edited, and no longer fits its " + memoVariable)
	}
	if c.hasURL() {
		return e.checkNothingLost(c)
	}
	return nil
}

// unwrapURL is the opposite of wrapURL, but for the clippings.
func (e *entry) unwrapURL(c call, m memo) {
	address := e.takeURL()
	e.restoreHeaders(c)
	ofURL, _ := e.types()
	if m.transport != "" {
		ofURL = m.transport
	}
	if e.Get("type").Text != "" {
		e.Set(document.QuoteLike(e.Raw("type"), ofURL), "type")
	}
	e.Remove("env_vars")
	e.Remove("args")
	e.Set(address, "command")
	e.Rename(cmp.Or(m.key, "url"), "command")
}

// checkNothingLost refuses the result of an undo if it lacks a header that was added by hand, or Codex would refuse it.
func (e *entry) checkNothingLost(c call) error {
	var restored remote
	_ = restored.readHeaders(e) // only the names count, and a bad header hides just those after it
	for _, i := range c.values("--header") {
		name, _, _ := strings.Cut(c.words[i], "=")
		if !slices.ContainsFunc(restored.flags, func(flag string) bool { return strings.HasPrefix(flag, name+"=") }) {
			return errors.New("the value of a --header is not in its environment")
		}
	}
	for _, key := range []string{"env", "cwd"} {
		if e.Syntax == document.TOML && e.has(key) {
			return fmt.Errorf("it has been given %s, which Codex refuses beside a URL", key)
		}
	}
	return nil
}
