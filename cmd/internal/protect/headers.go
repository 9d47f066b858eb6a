package protect

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/protect/document"
	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/internal/base/lazy"
)

// isConnectsOwn reports whether connect sends a header anyway. Such a one keeps its name, and is not passed on.
func isConnectsOwn(header string) bool {
	own := []string{"Accept", "Content-Type", "Connection", "Mcp-Protocol-Version"}
	return slices.Contains(own, http.CanonicalHeaderKey(header))
}

var (
	nonWord      = lazy.Regexp(`\W`)
	variableName = lazy.Regexp(`^[A-Z_][A-Z0-9_]*$|^[A-Za-z_]+\d{0,3}$`)
)

func headerVariable(header string) string {
	return "ARDSIGN_HEADER_" + strings.ToUpper(nonWord().ReplaceAllString(header, "_"))
}

// readHeaders adds a --header for each header of an entry.
func (r *remote) readHeaders(e *entry) error {
	type source struct{ variable, value string }
	var names []string
	sources := map[string]source{}
	// As in Codex, a later header takes the place of an earlier one.
	set := func(name string, s source) {
		names = slices.DeleteFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
		if !isConnectsOwn(name) {
			names, sources[name] = append(names, name), s
		}
	}
	headers := e.Get(e.headersKey())
	if headers.Kind != document.Table && !headers.IsEmpty() {
		return errors.New("its headers are not given by name")
	}
	for _, header := range headers.Children {
		set(header.Name, source{headerVariable(header.Name), header.Text})
	}
	for _, header := range e.Get("env_http_headers").Children {
		set(header.Name, source{header.Text, header.Text})
		r.passed = append(r.passed, header.Text)
	}
	if token := e.Get("bearer_token_env_var").Text; token != "" {
		set("Authorization", source{credential.BearerPrefix + token, token})
		r.passed = append(r.passed, token)
	}
	if slices.ContainsFunc(r.passed, func(name string) bool { return !variableName().MatchString(name) }) {
		return errors.New("a header's variable is named like a key, and not like a variable")
	}

	for _, name := range names {
		flag := name + "=" + sources[name].variable
		lookup := func(string) (string, bool) { return sources[name].value, true }
		if _, _, err := credential.ParseHeader(flag, lookup); err != nil || strings.Contains(name, "=") {
			return errors.New("it has a header that is empty, malformed or the protocol's own")
		}
		r.flags = append(r.flags, "--header", flag)
	}
	return nil
}

// moveHeaders turns the headers into the environment, where they stand. If the entry has an
// environment already, their values are added to r, and the headers are taken out.
func (e *entry) moveHeaders(r *remote) []document.Clipping {
	key := e.headersKey()
	hasEnv := e.has(e.envKey())
	for _, header := range e.Get(key).Children {
		name := headerVariable(header.Name)
		switch {
		case hasEnv:
			r.settings = append(r.settings, setting{name, e.Raw(key, header.Name)})
			e.Set(document.Quote("<"+name+">"), key, header.Name)
		case !isConnectsOwn(header.Name):
			e.Rename(name, key, header.Name)
		}
	}
	if !hasEnv && e.has(key) {
		e.Rename(e.envKey(), key)
	}
	clippings := e.Clip(key)
	for i, c := range clippings {
		clippings[i].Text = strings.NewReplacer(`"<ARDSIGN_`, `<ARDSIGN_`, `>"`, `>`).Replace(c.Text)
	}
	return clippings
}

// restoreHeaders is the opposite of moveHeaders, for the values that no clipping has taken.
func (e *entry) restoreHeaders(c call) {
	env := e.envKey()
	headers := map[string]string{} // by variable
	for _, i := range c.values("--header") {
		header, name, _ := strings.Cut(c.words[i], "=")
		headers[name] = header
	}
	var names []string
	for _, n := range e.Get(env).Children {
		if isConnectsOwn(n.Name) {
			headers[n.Name] = n.Name
		}
		if headers[n.Name] != "" {
			names = append(names, n.Name)
		}
	}
	if len(names) == 0 {
		return
	}
	if len(names) == len(e.Get(env).Children) {
		for _, name := range names {
			e.Rename(headers[name], env, name)
		}
		e.Rename(e.headersKey(), env)
		return
	}
	var members []string
	for _, name := range names {
		members = append(members, e.Member(headers[name], e.takeVariable(name)))
	}
	e.Add(e.Member(e.headersKey(), document.TableOf(members...)), "command")
}
