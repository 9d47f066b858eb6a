package card

import (
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// Rewrite returns an A2A card with the URL of each interface replaced by what
// move returns for it. An interface is dropped if move returns "", or if it is
// no endpoint, so the result names no address that move did not give. The
// card's own signatures, which no longer hold, are removed.
//
// base is as for [Read].
func Rewrite(artifact []byte, base string, move func(Interface) string) ([]byte, error) {
	root, err := parse(artifact)
	if err != nil {
		return nil, err
	}
	if _, err := readA2A(root, base); err != nil {
		return nil, err
	}

	w := rewriter{base: base, move: move}
	hadURL := len(Spellings(root, "url")) > 0
	root = w.moveURL(root, "").Map(func(name string, member jsondoc.Value) jsondoc.Value {
		switch {
		case Spells(name, "signatures"):
			return jsondoc.Absent
		case Spells(name, SupportedInterfaces):
			return w.moveList(member, SupportedInterfaces)
		case Spells(name, AdditionalInterfaces):
			return w.moveList(member, AdditionalInterfaces)
		}
		return member
	})
	if hadURL && spelledText(root, "url") == "" {
		root = preferAdditional(root)
	}
	return []byte(root), nil
}

type rewriter struct {
	base string
	move func(Interface) string
}

// moveURL returns an object with its url moved, or without it.
func (w rewriter) moveURL(object jsondoc.Value, list string) jsondoc.Value {
	p := place{object: object, list: list}
	return object.Map(func(name string, member jsondoc.Value) jsondoc.Value {
		if !Spells(name, "url") {
			return member
		}
		if member.Text() == "" {
			return jsondoc.Absent
		}
		found, err := p.read(member.Text(), w.base)
		if err != nil {
			return jsondoc.Absent
		}
		moved := w.move(found)
		if moved == "" {
			return jsondoc.Absent
		}
		return jsondoc.String(moved)
	})
}

func (w rewriter) moveList(interfaces jsondoc.Value, list string) jsondoc.Value {
	var kept []jsondoc.Value
	for element := range interfaces.Elements() {
		element = w.moveURL(element, list)
		if spelledText(element, "url") != "" {
			kept = append(kept, element)
		}
	}
	return jsondoc.Array(kept...)
}

// preferAdditional gives a card whose root lost its url the first of its
// additional interfaces, since a client of A2A 0.3 cannot do without one.
func preferAdditional(root jsondoc.Value) jsondoc.Value {
	root = root.Filter(func(name string) bool { return !Spells(name, "preferredTransport") })
	for _, p := range places(root) {
		if p.list == AdditionalInterfaces {
			root = root.SetText("url", spelledText(p.object, "url"))
			return root.SetText("preferredTransport", p.binding())
		}
	}
	return root
}
