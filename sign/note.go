package sign

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
)

// A Note is a remark for the user. It quotes the manifest, so escape it before
// showing it.
type Note struct {
	// Warning marks what the user should act on.
	Warning bool `json:"warning,omitzero"`
	// Entry is the identifier that the note is about, or "".
	Entry   string `json:"entry,omitempty"`
	Message string `json:"message"`
}

// String returns the note on one line.
func (n Note) String() string {
	if n.Entry == "" {
		return n.Message
	}
	return n.Entry + ": " + n.Message
}

type notes []Note

func (n *notes) notef(format string, args ...any) {
	*n = append(*n, Note{Message: fmt.Sprintf(format, args...)})
}

func (n *notes) warnf(format string, args ...any) {
	*n = append(*n, Note{Warning: true, Message: fmt.Sprintf(format, args...)})
}

func (n *notes) warnAbout(e *catalog.Entry, format string, args ...any) {
	*n = append(*n, Note{Warning: true, Entry: e.Identifier(), Message: fmt.Sprintf(format, args...)})
}

// addAbout takes over the notes on one entry.
func (n *notes) addAbout(e *catalog.Entry, others notes) {
	for _, note := range others {
		note.Entry = e.Identifier()
		*n = append(*n, note)
	}
}

// listClaims names each attestation of t by type and URI, and its other claims by member.
func listClaims(t claims.TrustManifest) string {
	const shownOfData = 60
	var list []string
	for a := range t.Attestations.Elements() {
		uri := a.Get("uri").Text()
		if strings.HasPrefix(uri, "data:") && len(uri) > shownOfData {
			uri = fmt.Sprintf("%.*s…", shownOfData, uri)
		}
		list = append(list, fmt.Sprintf("attestation %q at %q", a.Get("type").Text(), uri))
	}
	for name := range claimsOf(t).Without("attestations").Members() {
		list = append(list, fmt.Sprintf("%q", name))
	}
	return cmp.Or(strings.Join(list, ", "), "no claims")
}
