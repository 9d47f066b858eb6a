package protect

import (
	"errors"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/protect/document"
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/format/bare"
)

const (
	startVariable = "ARDSIGN_URL"
	pathVariable  = "ARDSIGN_URL_PATH_"
	queryVariable = "ARDSIGN_URL_QUERY"
)

var (
	// variable matches what a client expands: ${NAME} and its longer forms, Gemini CLI's $NAME, and opencode's two.
	variable = lazy.Regexp(`\$\{[^}]*\}|\$[A-Za-z_]\w*|\{(?:env|file):[^}]*\}`)
	// fallback matches a variable with the value that it has if it is not set.
	fallback = lazy.Regexp(`\$\{\w+:-([^}]*)\}`)
	// urlParts takes apart a URL whose variables are masked as "{{{": origin, path and query.
	urlParts = lazy.Regexp(`^((?i:https?|\{+)://[^/?#]+|\{[^/?#]*)([^?#]*)(?:\?([^#]*))?$`)
	// switches matches a query that can hold no secret.
	switches = lazy.Regexp(`^(?:[A-Za-z_-]{1,24}=(?:true|false|\d{1,2})(?:&|$))*$`)
	// plainWords matches a segment such as github-mcp-server-v2. Each word is too short to be a key.
	plainWords = lazy.Regexp(`^@?(?:[A-Za-z][a-z]{0,10}\d{0,2}(?:[-_.]|$))+$`)
	// filled matches what connect fills from the environment.
	filled = lazy.Regexp(`\{ARDSIGN_URL\w*\}`)
)

// minKey is the length from which a segment of a path may be a key.
const minKey = 12

// splitURL returns a URL for connect's arguments, and the settings that hold what may be secret in it.
// spelled is the address as the file has it, and the results are spelled likewise.
func splitURL(address, spelled string) (string, []setting, error) {
	masked := variable().ReplaceAllStringFunc(address, func(v string) string { return strings.Repeat("{", len(v)) })
	at := urlParts().FindStringSubmatchIndex(masked)
	switch {
	case at == nil:
		return "", nil, errors.New("its URL is not http or https, or has a fragment")
	case strings.Contains(masked[:at[3]], "@"):
		return "", nil, errors.New("its URL has a user name; send that in a header")
	case bare.IsExposed(fallback().ReplaceAllString(address[:at[3]], "$1")):
		return "", nil, errors.New("its URL is plain http, and does not look like one on your own network")
	}

	var settings []setting
	move := func(name, value string) string {
		settings = append(settings, setting{name, document.QuoteLike(spelled, value)})
		return "{" + name + "}"
	}
	public, offset := address[:at[3]], at[3]
	if strings.Contains(masked[:offset], "{") {
		public = move(startVariable, public) // its value may go on past the host
	}
	for _, mask := range strings.Split(masked[at[4]:at[5]], "/")[1:] {
		segment := address[offset+1 : offset+1+len(mask)]
		offset += 1 + len(mask)
		if strings.Contains(mask, "{") || len(mask) >= minKey && !plainWords().MatchString(mask) {
			segment = move(pathVariable+strconv.Itoa(len(settings)+1), segment)
		}
		public += "/" + segment
	}
	if query, found := strings.CutPrefix(address[offset:], "?"); found {
		if !switches().MatchString(query) {
			query = move(queryVariable, query)
		}
		public += "?" + query
	}
	if len(settings) == 0 {
		return spelled, nil, nil
	}
	return document.QuoteLike(spelled, public), settings, nil
}

// takeURL is the opposite of splitURL. It removes the settings from the entry.
func (e *entry) takeURL() string {
	spelled, public := e.Raw(e.word(2)...), e.Get(e.word(2)...).Text
	address := filled().ReplaceAllStringFunc(public, func(braced string) string {
		name := strings.Trim(braced, "{}")
		value := e.Get(e.envKey(), name).Text
		if e.takeVariable(name) == "" {
			e.Err = errors.New(name + " is not in its environment")
		}
		return value
	})
	if address == public {
		return spelled
	}
	return document.QuoteLike(spelled, address)
}
