package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// Each doubt function takes one key or value of a policy. If that is likely to
// match nothing, the function returns the fix. Otherwise it returns "".
//
// A key is in doubt if it is a near miss or another word for a member, a key of the policy itself, or a path
// that no entry has. A value is in doubt if it is written as a pattern, a range or a list, or is only a part
// of a domain, URL, identifier, media type, digest or time. [Policy.checkDoubts] says which doubts are errors.

// The members of an entry that ARD and AI Catalog define.
var (
	textMembers = []string{
		"identifier", "type", "version", "url", "digest", "displayName", "description",
		"tags", "capabilities", "representativeQueries", "updatedAt",
	}
	objectMembers    = []string{"publisher", "data", "metadata", "extensions"}
	publisherMembers = []string{"identifier", "displayName", "identityType", "name"}
)

// otherWords maps what people write, in lower case, to the member that they mean.
var otherWords = map[string]string{
	"id": "identifier", "urn": "identifier", "name": "displayName", "title": "displayName",
	"mediatype": "type", "mimetype": "type", "contenttype": "type", "capability": "capabilities",
	"domain": "publisher", "domains": "publisher", "vendor": "publisher", "vendors": "publisher",
}

// policyWords are the policy's own keys, and operators that match lacks.
var policyWords = []string{
	"cel", "require", "mode", "match", "deny", "covers", "snapshot", "logged", "signedwithin", "not", "and", "or",
}

// otherPublisherWords is otherWords for what lies below publisher.
var otherPublisherWords = map[string]string{
	"id": "identifier", "urn": "identifier", "did": "identifier", "identity": "identifier", "domain": "identifier",
	"title": "displayName",
}

const (
	noWildcards = "match has no wildcards, patterns or ranges: list each value"
	// unknownMember is the one doubt that some entries prove wrong: an entry may have members of its own.
	// So it stays a warning, unless its value names a publisher.
	unknownMember = "ARD defines no such member, so match on publisher or identifier, or check that the entries have it"
)

func doubtPath(path string) string {
	first, rest, _ := strings.Cut(path, ".")
	lower := foldKey(first)
	switch {
	case strings.Contains(path, "*"):
		return noWildcards
	case strings.Contains(path, "["):
		return "a path needs no index, since it goes into every item of a list"
	case slices.Contains(textMembers, first) && rest != "":
		return first + " is text, and has no members"
	case slices.Contains(objectMembers, first) && rest == "" && path != "publisher":
		return "it is an object, so go on with a dot and the name of a member"
	case first == "publisher" && rest != "" && !slices.Contains(publisherMembers, rest):
		return suggestMember("publisher.", foldKey(rest), publisherMembers, otherPublisherWords)
	case slices.Contains(textMembers, first) || slices.Contains(objectMembers, first):
		return ""
	case strings.ContainsAny(first, ":@") || strings.HasPrefix(first, "x-"):
		return "" // a term of another vocabulary, which is no slip of the hand
	case slices.Contains([]string{"endpoint", "endpoints", "host", "hosts", "remotes"}, lower):
		return "for the hosts that a card names, write endpoints beside match in a deny, or under require"
	case lower == "tool" || lower == "tools":
		return "an entry does not list its tools: write tools: {deny: […]} beside match in a rule"
	case rest != "" && slices.Contains([]string{"entry", "entries", "$"}, lower):
		return "a path starts inside the entry, so write " + rest
	case isNearMiss(strings.TrimSuffix(lower, "s"), "trustmanifest"):
		return "for a trust manifest, write attestations or signers under require"
	case slices.Contains(policyWords, lower):
		return "match holds only members of an entry, and no operator or key of the policy"
	}
	return suggestMember("", lower, slices.Concat(textMembers, objectMembers), otherWords)
}

// foldKey drops a key's letter case, and the signs between its words.
func foldKey(key string) string {
	return strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(key))
}

// suggestMember names the member that a folded key is another word for, or a near miss of.
func suggestMember(prefix, key string, members []string, words map[string]string) string {
	for _, member := range members {
		if words[key] == member || words[key] == "" && isNearMiss(key, strings.ToLower(member)) {
			return "did you mean " + prefix + member + "?"
		}
	}
	return unknownMember
}

// orCEL adds to a fix for a match the way to say what only looks like a slip.
func orCEL(fix string) string {
	if fix == "" {
		return ""
	}
	return fix + " (to mean it as written, or as a pattern, use cel under require)"
}

func namesAPublisher(value string) bool {
	return identity.NamedDomain(value) != "" || identity.IsDomain(value) && strings.Contains(value, ".")
}

// isNearMiss reports whether one slip of the hand, or none, turns a into b: a
// letter added, dropped or changed, or two swapped.
func isNearMiss(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
	return swapped || len(a) <= 1 && len(b) <= 1
}

// patternSigns make a glob, a regular expression, a range or a list of what should be one name.
const patternSigns = "?[{|,^$<>!"

var (
	// anchored finds a regular expression in any member, and delimited in one that ARD defines.
	anchored  = lazy.Regexp(`^\^.+\$$`)
	delimited = lazy.Regexp(`^\^.|^/.+/i?$`)
	// versionRange finds the ranges that have none of patternSigns.
	versionRange = lazy.Regexp(`[~=]| - |\.[xX](\.|$)`)
)

func doubtValue(path, value string) string {
	isRegexp := anchored().MatchString(value) || slices.Contains(textMembers, path) && delimited().MatchString(value)
	if isRegexp || strings.Contains(value, "*") {
		return noWildcards
	}
	switch path {
	case "identifier":
		return doubtIdentifier(strings.TrimSpace(value))
	case "type":
		return doubtType(string(mediatype.Parse(value)))
	case "url":
		if !isOneURL(value) {
			return "write a whole URL, such as https://acme.example/card.json"
		}
	case "publisher":
		if !strings.Contains(value, ".") && value != "localhost" {
			return "write a whole domain, such as acme.example"
		}
	case "digest":
		if _, err := catalog.ParseDigest(strings.ToLower(value)); err != nil {
			return "write sha256: and what sha256sum prints for the artifact"
		}
	case "updatedAt":
		if _, err := time.Parse(time.RFC3339, value); err != nil {
			return "write a whole time, such as 2026-03-31T12:00:00Z"
		}
	case "version":
		if strings.ContainsAny(value, patternSigns) || versionRange().MatchString(value) {
			return noWildcards
		}
	case "tags", "capabilities":
		if strings.ContainsAny(value, patternSigns) {
			return noWildcards
		}
	}
	return ""
}

func isOneURL(s string) bool {
	_, err := origin.Parse(strings.TrimSpace(s))
	return err == nil && len(strings.Fields(s)) == 1
}

var urnOrDID = lazy.Regexp(`(?i)^(urn|did):[a-z0-9-]+:\S*[^\s:]$`)

func doubtIdentifier(s string) string {
	prefix, domain, name := identity.Split(s)
	lacksPart := prefix != "" && (name == "" || !isHost(domain))
	switch {
	case isOneURL(s):
		return ""
	case strings.ContainsAny(s, patternSigns):
		return noWildcards
	case bare.IsCommand(s):
		return ""
	case strings.Contains(s, "/") && strings.Count(s, "://") < 2:
		return "" // a lock can approve a name of the MCP Registry, such as com.acme/docs
	case lacksPart || !urnOrDID().MatchString(s) || strings.HasPrefix(s, "urn:ard:"):
		return "write a whole identifier, such as urn:air:acme.example:mcp:docs, or match on publisher"
	}
	return ""
}

func doubtType(base string) string {
	if !mediatype.IsValid(base) {
		return "write a media type, such as " + string(mediatype.MCPCard)
	}
	for _, known := range []string{string(mediatype.MCPCard), string(mediatype.A2ACard), string(mediatype.Catalog)} {
		if base != known && (isNearMiss(base, known) || string(mediatype.Parse(base+"+json")) == known) {
			return "did you mean " + known + "?"
		}
	}
	return ""
}

const hostForms = `write publisher, api.acme.example or "*.acme.example"`

// addressRange finds an address with a prefix length or a mask, or with an x for any number.
var addressRange = lazy.Regexp(`(?i)^([\d.]+|[\da-f]*:[\da-f:.]*)/[\d.]+$|^\d+(\.[\dx]+){2}\.x+$`)

// doubtHost takes an item of `endpoints`, which may be a URL.
func doubtHost(s string) string {
	host := hostPart(s)
	pattern, holdsHost := parseHost(host)
	switch {
	case addressRange().MatchString(s):
		return "endpoints takes no range of addresses: list each host"
	case !holdsHost || len(strings.Fields(s)) > 1 || strings.HasSuffix(host, "."+string(publisherHost)):
		return hostForms
	case strings.ContainsAny(host, ".:") || slices.Contains([]hostPattern{anyHost, publisherHost, "localhost"}, pattern):
		return ""
	case isNearMiss(string(pattern), string(publisherHost)):
		return fmt.Sprintf("did you mean %s?", publisherHost)
	}
	return hostForms + ", or end a host of one label with a dot"
}

var (
	// escapeOrSet finds the parts of a glob in which any sign may stand.
	escapeOrSet = lazy.Regexp(`\\.|\[[^!][^\]]*\]`)
	// otherSyntax finds a regular expression, a shell's pattern or a list.
	otherSyntax = lazy.Regexp(`[\[{(|,^$+!]|(^|[_-])\.\*`)
)

func doubtTool(pattern string) string {
	if strings.HasPrefix(pattern, "mcp__") {
		return "write the server's own name for the tool, without the client's mcp__SERVER__"
	}
	if otherSyntax().MatchString(escapeOrSet().ReplaceAllString(pattern, "x")) {
		return "list each pattern by itself: " + globForms
	}
	return ""
}
