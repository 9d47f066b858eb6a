package sign

import (
	"fmt"

	"github.com/ardsign/ardsign/catalog"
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

// addAbout takes over the notes on one entry.
func (n *notes) addAbout(e *catalog.Entry, others notes) {
	for _, note := range others {
		note.Entry = e.Identifier()
		*n = append(*n, note)
	}
}
