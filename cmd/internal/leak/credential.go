package leak

import (
	"net/url"
	"strings"
	"unicode"

	"github.com/ardsign/ardsign/internal/base/lazy"
)

// These patterns match a name as [words] spells it.
var (
	// secretName is a name whose value is a credential, however short.
	secretName = lazy.Regexp(`^(key|sig|signature)$|` +
		`(^|_)((api|access|secret|private|subscription|license|auth|functions)_?key|` +
		`(api|access|auth)?token|secret|password|passwd|passphrase|pwd|authorization|bearer|jwt|cookie)$`)
	// publicName is a name whose value may look random, and opens nothing.
	publicName = lazy.Regexp(`(^|_)(v|ids?|uuid|ref|rev|version|commit|sha\d*|hash|digest|checksum|etag|cid|` +
		`tenant|project|workspace|org|address|utm_\w+|(public|publishable|site)_key|(page|next|max)_token)$`)
	// maybeSecretName is a name whose value is a credential if it looks random.
	maybeSecretName = lazy.Regexp(`(^|_)(key|auth|sig|signature|code|credentials?|pass|pat|session|appid)$`)

	wordStart  = lazy.Regexp(`([a-z0-9])([A-Z])`)
	separators = lazy.Regexp(`[^a-z0-9]+`)
)

// words spells apiKey, X-API-Key and --api-key alike: in lower case, with _ between words.
func words(name string) string {
	name = strings.ToLower(wordStart().ReplaceAllString(name, "${1}_${2}"))
	return strings.Trim(separators().ReplaceAllString(name, "_"), "_")
}

// These patterns match a value.
var (
	template = lazy.Regexp(`\$?\{+ ?[\w.:-]+ ?\}+|<[^<>]+>|\[[\w -]+\]|\B\$[A-Z_][A-Z0-9_]*\b|%[A-Z_]{3,}%`)
	scheme   = lazy.Regexp(`(?i)^(bearer|basic|token|api-?key)(\s+|$)`)
	sample   = lazy.Regexp(`(?i:(^|[^a-z0-9])(your|example|placeholder|change.?me|replace|redacted|insert)|` +
		`xxx|\*\*\*|\.\.\.|…|[_ -]here$)|^([A-Z]+_)*(KEY|TOKEN)$`)
	// samplePassword is what sample connection strings have.
	samplePassword = lazy.Regexp(`^(password|pass|postgres|guest)$`)
	// setting is what a variable with a credential's name holds when it only configures one.
	setting = lazy.Regexp(
		`(?i)^(true|false|yes|no|on|off|none|null|auto|required|optional|oauth2?|demo|\d{1,3}|([~.]/|https?://)\S*|` +
			`(/[a-z._-]+)+|--[a-z-]+)$`)
	// issued matches the marks that some services give their secret keys.
	issued = lazy.Regexp(`\b([sr]k[_-](live|test|proj|ant)[_-][\w-]{8}|sk-[A-Za-z0-9]{20}|gh[opsur]_\w{20}|` +
		`github_pat_\w{20}|glpat-[\w-]{20}|xox[abpr]-[\w-]{20}|AKIA[A-Z0-9]{16}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.)`)
	alphanumerics = lazy.Regexp(`[A-Za-z0-9]+`)
	uuid          = lazy.Regexp(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

// looksRandom reports whether a value has at least n letters and digits in a row, with some of both.
func looksRandom(value string, n int) bool {
	for _, run := range alphanumerics().FindAllString(value, -1) {
		hasBoth := strings.ContainsFunc(run, unicode.IsDigit) && strings.ContainsFunc(run, unicode.IsLetter)
		if len(run) >= n && hasBoth && !isFiller([]byte(run)) {
			return true
		}
	}
	return false
}

// isLiteral reports whether a value is more than a template or a sample for the user to fill in.
func isLiteral(value string) bool {
	fixed := template().ReplaceAllString(value, " ")
	if fixed != value || sample().MatchString(scheme().ReplaceAllString(value, "")) {
		return looksRandom(fixed, 16)
	}
	return scheme().ReplaceAllString(strings.TrimSpace(value), "") != ""
}

func isIssued(value string) bool { return issued().MatchString(value) && isLiteral(value) }

// isCredential judges a value by its name, where nothing declares whether it is secret.
func isCredential(name, value string) bool {
	name = words(name)
	switch {
	case !isLiteral(value):
		return false
	case issued().MatchString(value):
		return true
	case publicName().MatchString(name), setting().MatchString(value):
		return false
	case maybeSecretName().MatchString(name) && (looksRandom(value, 12) || uuid().MatchString(value)):
		return true
	}
	return secretName().MatchString(name)
}

// urlParts takes apart what net/url would refuse, such as https://{tenant}.acme.example.
var urlParts = lazy.Regexp(`^(?:([A-Za-z][\w+.-]*)://(?:([^/?#]*)@)?)?([^?#]*)(.*)$`)

// credentialIn names the part of a URL that holds a credential, or returns "".
// In an endpoint, so does a user name, and a long random value of any parameter that is not known to be public.
func credentialIn(address string, isEndpoint bool) string {
	parts := urlParts().FindStringSubmatch(strings.TrimSpace(address))
	if parts == nil || strings.HasPrefix(address, "data:") {
		return ""
	}
	isWeb := strings.HasPrefix(strings.ToLower(parts[1]), "http")
	user, password, _ := strings.Cut(parts[2], ":")
	switch {
	case isLiteral(password) && (isEndpoint || !samplePassword().MatchString(password)):
		return "a password"
	case isEndpoint && isWeb && isLiteral(user) && password == "", isIssued(user):
		return "a user name"
	case isIssued(parts[3]):
		return "a key in its path"
	}
	return credentialInQuery(parts[4], isEndpoint)
}

// credentialInQuery is [credentialIn] for a query and a fragment.
func credentialInQuery(query string, isEndpoint bool) string {
	for _, pair := range strings.FieldsFunc(query, func(c rune) bool { return strings.ContainsRune("?&;#", c) }) {
		if plain, err := url.QueryUnescape(pair); err == nil {
			pair = plain
		}
		name, value, _ := strings.Cut(pair, "=")
		isExplained := publicName().MatchString(words(name)) || strings.Contains(value, "://")
		switch {
		case isIssued(name), isEndpoint && looksRandom(name, 24):
			return "a credential in its query"
		case isCredential(name, value), isEndpoint && !isExplained && looksRandom(value, 24):
			return "a credential in the query parameter " + name
		}
	}
	return ""
}
