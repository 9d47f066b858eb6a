package card

import (
	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// Vouched says what a signature or a lock vouches for, beyond an entry's
// identifier, type and inline data.
type Vouched struct {
	// URL says that the entry's url is signed or approved. Otherwise whoever
	// serves the manifest may have chosen it.
	URL bool
	// Unpinned says that nothing vouches for the bytes at that url.
	Unpinned bool
	// Artifact is those bytes otherwise.
	Artifact []byte
	// Vars holds the user's values for the card's variables, by name.
	Vars map[string]string
}

// Of returns the card of an entry that is read as type t. A policy and a report
// both go through it, so that a client gets no endpoint that was not judged.
//
// The url of an unpinned entry is the server itself. Where it is no endpoint, as
// when t is not the type of a card, it is in [Card.Omitted].
func Of(t mediatype.Type, e *catalog.Entry, vouched Vouched) (Card, error) {
	base, u := vouched.Base(e), user{e.Identifier(), vouched.Vars}
	switch {
	case e.IsNested():
		return notACard(t), nil // each entry in it has its own
	case e.Data() != "":
		return readInline(t, jsondoc.Value(e.Data()), u)
	case !vouched.Unpinned:
		return readBytes(t, vouched.Artifact, base, u)
	case t.IsCard():
		return Live(t, base), nil
	}
	c := notACard(t)
	c.Omitted = []Omitted{{URL: base, Reason: c.Problem}}
	return c, nil
}

// Base returns the URL that a relative address is resolved against, or "".
func (v Vouched) Base(e *catalog.Entry) string {
	if !v.URL {
		return ""
	}
	return e.URL()
}
