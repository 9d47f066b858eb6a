package publish

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
)

var validName = lazy.Regexp(`^[A-Za-z0-9_][A-Za-z0-9._-]*(:[A-Za-z0-9_][A-Za-z0-9._-]*)*$`)

var notInName = lazy.Regexp(`[^a-z0-9._]+`)

// slug returns a name in the characters that ARD allows in an identifier.
func slug(name string) string {
	return strings.Trim(notInName().ReplaceAllString(strings.ToLower(name), "-"), "-._")
}

// name returns the entry's name, without its kind. Only a name that the user gave can hold a colon.
func (a *adder) name() string {
	name := cmp.Or(a.Name, a.artifact.name)
	if strings.Count(name, ":") != 1 {
		return name
	}
	if rest, ok := strings.CutSuffix(name, ":"+a.artifact.kind); ok {
		return rest
	}
	return strings.TrimPrefix(name, a.artifact.kind+":")
}

func (a *adder) identifierOf(rest string) string { return "urn:air:" + a.Domain + ":" + rest }

// identifiers returns those that an artifact of a kind may go by under the entry's
// name: NAME, NAME:KIND, and KIND:NAME, which is how AI Catalog's drafts ordered the two.
func (a *adder) identifiers(kind string) []string {
	name := a.name()
	if strings.Contains(name, ":") {
		return []string{a.identifierOf(name)}
	}
	return []string{a.identifierOf(name), a.identifierOf(name + ":" + kind), a.identifierOf(kind + ":" + name)}
}

// isNamesake reports whether e has the artifact's name and kind.
func (a *adder) isNamesake(e *catalog.Entry) bool {
	art := a.artifact
	isSameKind := kindOf(e.Type()) == art.kind || e.Type() == art.mediaType
	// An identifier that was given whole, or that states the kind, holds whatever the entry's type.
	isGiven := strings.Contains(a.Name, ":") && e.Identifier() == a.identifierOf(a.Name)
	statesKind := e.Identifier() != a.identifierOf(a.name()) && kindOf(e.Type()) == kindFile
	return isGiven || slices.Contains(a.identifiers(art.kind), e.Identifier()) && (isSameKind || statesKind)
}

// findEntry returns the entry to bring up to date, or nil.
func (a *adder) findEntry(m *catalog.Manifest) (*catalog.Entry, error) {
	address := cmp.Or(a.artifact.source, a.URL(escapePath(a.pathFor(a.artifact.extension))))
	var namesakes []*catalog.Entry
	for _, e := range m.Entries() {
		isAtURL := e.Publisher() == a.Domain && origin.URL(e.URL()) == origin.URL(address)
		if isAtURL && (a.Name == "" || a.isNamesake(e)) {
			return e, nil
		}
		if a.isNamesake(e) {
			namesakes = append(namesakes, e)
		}
	}
	if len(namesakes) == 0 {
		return nil, nil
	}
	if len(namesakes) > 1 {
		return nil, problem.Refused.Errorf("%s is listed in several versions", namesakes[0].Identifier()).
			WithHint("edit its entries in %s, or give another %s", a.added.Manifest, option.EntryName)
	}

	// A skill's file changes its extension when the skill gains or loses other files.
	isRepacked := a.artifact.kind == kindSkill && a.artifact.url == "" && a.addedFile(namesakes[0]) != ""
	if a.Name == "" && !isRepacked {
		return nil, a.nameTaken(namesakes[0], "another artifact")
	}
	return namesakes[0], nil
}

func (a *adder) nameTaken(e *catalog.Entry, by string) error {
	return problem.Refused.Errorf("%s is listed already, with %s", e.Identifier(), by).
		WithHint("to list both, give this one another name with %s; to replace that one, say so with %s %s",
			option.EntryName, option.EntryName, strings.TrimPrefix(e.Identifier(), a.identifierOf("")))
}

// newIdentifier names an artifact that has no entry in m.
func (a *adder) newIdentifier(m *catalog.Manifest) (string, error) {
	if strings.Count(a.Name, ":") > 1 {
		return "", problem.BadInput.Errorf("%q has more parts than AI Catalog reads", a.Name).
			WithHint("give %s as NAME or NAME:KIND", option.EntryName)
	}
	isListed := func(identifier string) bool {
		return slices.ContainsFunc(m.Entries(), func(e *catalog.Entry) bool { return e.Identifier() == identifier })
	}
	// Under a new identifier, the artifact would escape what was withdrawn under an earlier one.
	for _, identifier := range slices.Backward(a.identifiers(a.artifact.kind)) {
		isWithdrawn := func(w claims.Withdrawal) bool { return w.Identifier == identifier }
		if !isListed(identifier) && slices.ContainsFunc(claims.Withdrawals(m), isWithdrawn) {
			return identifier, nil
		}
	}

	identifier := a.identifierOf(cmp.Or(a.Name, a.artifact.name))
	hasName := func(e *catalog.Entry) bool { return slices.Contains(a.identifiers(kindOf(e.Type())), e.Identifier()) }
	if !strings.Contains(a.Name, ":") && slices.ContainsFunc(m.Entries(), hasName) {
		identifier += ":" + a.artifact.kind
	}
	if isListed(identifier) {
		return "", problem.Refused.Errorf("%s is listed already, as another kind of artifact", identifier).
			WithHint("give another name with %s", option.EntryName)
	}
	return identifier, nil
}

// pathFor returns where in the site add keeps a file of the entry.
func (a *adder) pathFor(suffix string) string {
	if stem, ok := strings.CutSuffix(a.oldFile, a.artifact.extension); ok && a.oldFile != "" {
		return stem + suffix
	}
	if name := a.name(); strings.Contains(name, ":") {
		return addedFolder + "/" + strings.ReplaceAll(name, ":", "/") + suffix
	}
	return addedFolder + "/" + a.artifact.kind + "/" + a.name() + suffix
}

// addedFile returns the path in the site of e's artifact if add put it there, and else "".
func (a *adder) addedFile(e *catalog.Entry) string {
	name, isOwn := a.pathOf(e.URL())
	if !isOwn || !strings.HasPrefix(name, addedFolder+"/") {
		return ""
	}
	return name
}

// checkSameServer keeps a server or an agent from taking the entry of another
// whose name ends alike, unless the user has named that entry.
func (a *adder) checkSameServer(old *catalog.Entry) error {
	cardType := mediatype.Parse(a.artifact.mediaType)
	if !cardType.IsCard() || a.artifact.url != "" || a.oldFile == "" || old.Digest().Matches(a.artifact.data) {
		return nil
	}
	listed, err := limit.Card.ReadFile(a.inSite(a.oldFile))
	if err != nil {
		listed = a.findFile(old.URL(), old.Digest())
	}
	switch {
	case listed == nil && a.Name == "":
		return a.nameTaken(old, "a card that is not to be found")
	case listed == nil, a.artifact.isSameServer(cardType, listed):
	case a.Name == "":
		return a.nameTaken(old, "another server")
	default:
		a.warnf("this replaces the card of what seems to be another server")
	}
	return nil
}

// isSameServer compares a card with the one that is listed. A live server is known
// by its address alone, since many go by the name of their framework. A card from
// a file must have the same whole name, and keep an endpoint or its description.
func (art artifact) isSameServer(t mediatype.Type, listed []byte) bool {
	before, _ := card.Read(t, listed, "") // what is no card has no endpoint and no name
	after, _ := card.Read(t, art.data, "")
	keepsEndpoint := slices.ContainsFunc(after.Endpoints, func(e card.Endpoint) bool {
		isAtURL := func(other card.Endpoint) bool { return origin.URL(other.URL) == origin.URL(e.URL) }
		return slices.ContainsFunc(before.Endpoints, isAtURL)
	})
	if art.remote != jsondoc.Absent {
		return keepsEndpoint
	}

	oldDoc, _ := jsondoc.Parse(listed)
	newDoc, _ := jsondoc.Parse(art.data)
	keeps := func(member string) bool { return cardText(oldDoc.Root, member) == cardText(newDoc.Root, member) }
	lacksEndpoints := len(before.Endpoints) == 0 || len(after.Endpoints) == 0
	return keeps("name") && (keepsEndpoint || lacksEndpoints || keeps("description"))
}
