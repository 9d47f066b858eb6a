package identity

import (
	"strings"

	"github.com/ardsign/ardsign/internal/format/origin"
)

// Owner returns the site whose name an entry's identifier bears, or "" for none.
//
// It grants no authority, and is wider than the publisher, who can sign:
// whoever holds a domain also holds its "www.", and a reader takes
// urn:ai:ACME.example:a for acme.example's too.
func Owner(identifier string) string {
	parts := strings.SplitN(strings.TrimSpace(identifier), ":", 4)
	if len(parts) < 3 || !strings.EqualFold(parts[0], "urn") {
		return ""
	}
	if !strings.EqualFold(parts[1], "air") && !strings.EqualFold(parts[1], "ai") {
		return ""
	}
	return origin.Site(parts[2])
}
