package lint

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// A form is what a member's value must be.
type form struct {
	name string
	fits func(jsondoc.Value) bool
}

var (
	aString  = form{"a string", jsondoc.Value.IsString}
	aName    = form{"a string that is not empty", func(v jsondoc.Value) bool { return v.Text() != "" }}
	anObject = form{"an object", jsondoc.Value.IsObject}
	strs     = form{"an array of strings", every(jsondoc.Value.IsString)}
	objects  = form{"an array of objects", every(jsondoc.Value.IsObject)}
	aTime    = form{"an RFC 3339 time such as 2026-12-25T10:00:00Z", func(v jsondoc.Value) bool {
		_, err := claims.ParseTime(v.Text())
		return err == nil
	}}
	aURI = form{"an absolute URI", func(v jsondoc.Value) bool {
		u, err := url.Parse(v.Text())
		return err == nil && u.IsAbs()
	}}
	aDigest = form{"sha256: and 64 lower-case hex digits", func(v jsondoc.Value) bool {
		_, err := catalog.ParseDigest(v.Text())
		return err == nil
	}}
	aSize = form{"a whole number of bytes", func(v jsondoc.Value) bool {
		_, err := strconv.ParseUint(string(v), 10, 53)
		return err == nil
	}}
)

func every(fits func(jsondoc.Value) bool) func(jsondoc.Value) bool {
	return func(v jsondoc.Value) bool {
		for element := range v.Elements() {
			if !fits(element) {
				return false
			}
		}
		return v.IsArray()
	}
}

// A member is one line of a specification's table.
type member struct {
	name     string
	form     form
	required bool
	// mistaken is what publishers write in its place.
	mistaken string
}

// A shape is the members that a specification gives an object.
type shape struct {
	spec     string
	severity Severity
	members  []member
}

const (
	ard       = "ARD"
	aiCatalog = "AI Catalog"
)

var (
	rootShape = shape{aiCatalog, Warning, []member{{name: "host", form: anObject}, {name: "extensions", form: anObject}}}
	hostShape = shape{aiCatalog, Warning, []member{
		{"displayName", aName, true, "name"}, {name: "identifier", form: aName},
		{name: "documentationUrl", form: aURI}, {name: "logoUrl", form: aURI},
	}}
	entryShape = shape{ard, Error, []member{
		{"displayName", aName, true, "name"}, {name: "description", form: aString},
		{name: "tags", form: strs}, {name: "capabilities", form: strs}, {name: "representativeQueries", form: strs},
	}}
	catalogEntryShape = shape{aiCatalog, Warning, []member{
		{name: "updatedAt", form: aTime}, {name: "publisher", form: anObject}, {name: "extensions", form: anObject},
	}}
	publisherShape = shape{aiCatalog, Warning, []member{{"identifier", aName, true, "id"}, {"displayName", aName, true, "name"}}}
	singularShape  = shape{ard, Error, []member{{"identity", aName, true, "contributor"}}}
	pluralShape    = shape{aiCatalog, Warning, []member{{"contributor", aURI, true, "identity"}}}
	claimsShape    = shape{aiCatalog, Warning, []member{
		{name: "attestations", form: objects}, {name: "provenance", form: objects},
		{name: "trustSchema", form: anObject}, {name: "extensions", form: anObject},
	}}
	trustSchemaShape = shape{aiCatalog, Warning, []member{
		{"identifier", aName, true, "id"}, {name: "version", form: aName, required: true}, {name: "verificationMethods", form: strs},
	}}
	attestationShape = shape{aiCatalog, Warning, []member{
		{name: "type", form: aName, required: true}, {"uri", aName, true, "url"},
		{name: "digest", form: aDigest}, {name: "size", form: aSize},
	}}
	provenanceShape = shape{aiCatalog, Warning, []member{
		{name: "relation", form: aName, required: true}, {name: "sourceId", form: aName, required: true},
	}}
)

// shape checks v, which lies at a location, if it is an object.
func (l *list) shape(s shape, at string, v jsondoc.Value) {
	if !v.IsObject() {
		return
	}
	for _, m := range s.members {
		switch value := v.Get(m.name); {
		case value == "" && m.required:
			mend := fmt.Sprintf("add %q, as %s", m.name, m.form.name)
			if m.mistaken != "" && v.Get(m.mistaken) != "" {
				mend = fmt.Sprintf("rename %q to %q", m.mistaken, m.name)
			}
			l.add(memberMissing.as(s.severity).mended(mend), at+"/"+m.name, "%s requires %q", s.spec, m.name)
		case value != "" && !m.form.fits(value):
			l.add(memberInvalid.as(s.severity).mended("write it as "+m.form.name), at+"/"+m.name,
				"%s does not allow %.80s here", s.spec, value.Compact())
		}
	}
}

var reverseDNS = regexp.MustCompile(`^[\w-]+(\.[\w-]+)+$`)

// extensions reports the first key of v's "extensions" that has no namespace.
func (l *list) extensions(at string, v jsondoc.Value) {
	for key := range v.Get("extensions").Members() {
		if u, err := url.Parse(key); !reverseDNS.MatchString(key) && (err != nil || u.Scheme == "" || u.Host == "") {
			l.add(extensionKey, at+"/extensions/"+jsondoc.EscapePointer(key), "the key %q may collide with another publisher's", key)
			return
		}
	}
}
