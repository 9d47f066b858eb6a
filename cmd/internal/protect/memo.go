package protect

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/protect/document"
	"github.com/ardsign/ardsign/internal/base/lazy"
)

// memoVariable holds a memo. The environment is the one place where every client keeps what it does not know.
const memoVariable = "ARDSIGN_UNDO"

// A memo is what undo cannot tell from a rewritten entry. Most need none. It is stored as
//
//	type=sse; key=httpUrl; after url="oauth": {"clientSecret": <ARDSIGN_OAUTH_CLIENT_SECRET>}
//
// where <NAME> stands for the value of that variable, and %3B for a semicolon.
type memo struct {
	// transport and key are the entry's type and the name of its URL, unless they are the usual ones.
	transport, key string
	// words is the number of words that the command had, if more than one.
	words int
	// clippings are the members that were taken out, in the order in which they go back.
	clippings []document.Clipping
}

var (
	escaper     = strings.NewReplacer("%", "%25", ";", "%3B")
	unescaper   = strings.NewReplacer("%25", "%", "%3B", ";")
	placeholder = lazy.Regexp(`<ARDSIGN_\w+>`)
)

func (m memo) String() string {
	var fields []string
	if m.transport != "" {
		fields = append(fields, "type="+m.transport)
	}
	if m.key != "" {
		fields = append(fields, "key="+m.key)
	}
	if m.words > 0 {
		fields = append(fields, "words="+strconv.Itoa(m.words))
	}
	for _, c := range m.clippings {
		fields = append(fields, escaper.Replace("after "+c.After+"="+c.Text))
	}
	return strings.Join(fields, "; ")
}

func parseMemo(text string) (m memo) {
	for field := range strings.SplitSeq(text, "; ") {
		name, value, _ := strings.Cut(unescaper.Replace(field), "=")
		switch after, isClipping := strings.CutPrefix(name, "after "); {
		case isClipping:
			m.clippings = append(m.clippings, document.Clipping{After: after, Text: value})
		case name == "type":
			m.transport = value
		case name == "key":
			m.key = value
		case name == "words":
			words, _ := strconv.ParseUint(value, 10, 16)
			m.words = int(words)
		}
	}
	return m
}

// A setting is a variable of the environment, with its value as the file spells it.
type setting struct{ name, value string }

// clip takes members out of the entry.
func (e *entry) clip(names ...string) (clippings []document.Clipping) {
	for _, name := range names {
		clippings = append(e.Clip(name), clippings...)
	}
	return clippings
}

// clipEmpty takes out those members that hold nothing, so that their names are free.
func (e *entry) clipEmpty(names ...string) []document.Clipping {
	return e.clip(slices.DeleteFunc(names, func(name string) bool { return !e.Get(name).IsEmpty() })...)
}

// addVariables adds settings and a memo to the entry's environment.
func (e *entry) addVariables(settings []setting, m memo, clippings []document.Clipping) {
	m.clippings = clippings
	if text := m.String(); text != "" {
		settings = append(settings, setting{memoVariable, document.Quote(text)})
	}
	var members []string
	for _, s := range settings {
		members = append(members, e.Member(s.name, s.value))
	}
	env := e.envKey()
	if len(members) > 0 && !e.has(env) {
		e.Add(e.Member(env, document.TableOf(members...)), e.word(1)[0])
		return
	}
	for _, member := range members {
		e.Append(member, env)
	}
}

// takeVariable removes a variable from the entry's environment, and returns its value as it is spelled.
func (e *entry) takeVariable(name string) string {
	env := e.envKey()
	value := e.Raw(env, name)
	if value != "" && len(e.Get(env).Children) == 1 {
		e.Remove(env)
	}
	e.Remove(env, name)
	return value
}
