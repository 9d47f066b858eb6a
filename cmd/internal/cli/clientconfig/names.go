package clientconfig

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

// Cursor drops a tool if its name and its server's together pass 60 characters. Each gets half.
const (
	maxName      = 30
	suffixLength = len("--") + 16
)

// nameServers gives each server the name that its identifier folds to.
//
// A client keeps permissions and sign-ins by name, so a name must not pass to
// whoever is listed first. When several identifiers fold to one name, or that is too
// long, each gets a suffix that depends on it alone. No plain name has two hyphens in a row, so
// nobody can choose an identifier that folds to another's suffixed name.
func nameServers(servers []server) {
	uses := map[string]int{}
	for i, s := range servers {
		servers[i].name = plainName(s.Identifier)
		uses[strings.ToLower(servers[i].name)]++ // people, and some clients, ignore case
	}
	for i, s := range servers {
		if s.name == "" || len(s.name) > maxName || uses[strings.ToLower(s.name)] > 1 {
			sum := sha256.Sum256([]byte(s.Identifier))
			servers[i].name = fmt.Sprintf("%s--%x", cmp.Or(lastWords(s.name, maxName-suffixLength), "server"), sum[:8])
		}
	}
}

// lastWords shortens a name from its start, since its end tells a publisher's servers apart.
func lastWords(name string, length int) string {
	for len(name) > length {
		_, rest, hasMore := strings.Cut(name, "-")
		if !hasMore {
			return name[:length]
		}
		name = rest
	}
	return name
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_]+`)

func plainName(identifier string) string {
	name := strings.TrimPrefix(identifier, "urn:air:")
	return strings.Trim(notInName.ReplaceAllString(name, "-"), "-")
}
