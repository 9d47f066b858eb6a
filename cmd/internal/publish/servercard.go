package publish

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// What the schema of an MCP Server Card asks for. Lengths are in characters.
const (
	cardSchema         = "https://static.modelcontextprotocol.io/schemas/v1/server-card.schema.json"
	longestCardName    = 200
	longestCardText    = 100
	longestCardVersion = 255
)

// firstVersion is given to a server that states none, since its card must.
const firstVersion = "0.1.0"

// versionRange matches what a card may not have as its version: ^1.2.3, >=1.2.3, 1.x, 1 - 2 and 1 || 2.
var versionRange = lazy.Regexp(`^[\^~<>=*]|^v?[0-9.]+\.[xX*](\.|$)|^v?[0-9.]+ - v?[0-9]|\|\|`)

// writeCard makes a live server's card the artifact, once the entry has its name and version.
func (a *adder) writeCard() error {
	if a.added.Version == "" {
		a.added.Version = firstVersion
		a.warnf("the server states no version, so it is listed as %s; give another with %s", firstVersion, option.Version)
	}
	version := a.added.Version
	if versionRange().MatchString(version) || utf8.RuneCountInString(version) > longestCardVersion {
		return problem.BadInput.Errorf("a Server Card cannot have the version %q", text.Shorten(version, 80)).
			WithHint("give one version, such as 1.2.0, with %s", option.Version)
	}

	// A server's name starts with its publisher's domain, reversed.
	labels := strings.Split(a.Domain, ".")
	slices.Reverse(labels)
	name := strings.Join(labels, ".") + "/" + strings.ReplaceAll(a.name(), ":", "-")
	if len(name) > longestCardName {
		return problem.BadInput.Errorf("the card's name would have over %d characters", longestCardName).
			WithHint("give a shorter one with %s", option.EntryName)
	}

	art := &a.artifact
	art.data = jsondoc.Absent.
		SetText("$schema", cardSchema).
		SetText("name", name).
		SetText("title", fitCard(art.title)).
		SetText("description", cmp.Or(fitCard(art.summary), fitCard(art.title), fitCard(a.name()))).
		SetText("version", version).
		Set("remotes", jsondoc.Array(art.remote)).
		Indent()
	return nil
}

// fitCard returns s on one line, and as short as a card's title or description must be.
func fitCard(s string) string {
	s = strings.Join(strings.Fields(s), " ")
	if utf8.RuneCountInString(s) <= longestCardText {
		return s
	}
	return text.Shorten(s, longestCardText-1) // the mark of the cut is the last character
}
