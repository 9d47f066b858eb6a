package lint

import (
	"fmt"
	"iter"
	"net/url"
	"strconv"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A form is what a member's value must be.
type form struct {
	name string
	fits func(jsondoc.Value) bool
}

var (
	aString         = form{"a string", jsondoc.Value.IsString}
	aName           = form{"a string that is not empty", func(v jsondoc.Value) bool { return v.Text() != "" }}
	anObject        = form{"an object", jsondoc.Value.IsObject}
	someStrings     = form{"an array of strings", every(jsondoc.Value.IsString)}
	objects         = form{"an array of objects", every(jsondoc.Value.IsObject)}
	provenanceLinks = form{`an array, such as [{"relation": "publishedFrom", "sourceId": "URL"}]`, objects.fits}

	aTime = form{"an RFC 3339 time such as 2026-12-25T10:00:00Z", func(v jsondoc.Value) bool {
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

func required(name string, f form) member { return member{name: name, form: f, required: true} }
func optional(name string, f form) member { return member{name: name, form: f} }

// not returns m with the name that publishers mistake for it.
func (m member) not(mistaken string) member {
	m.mistaken = mistaken
	return m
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
	ardsign   = "ardsign"
)

var (
	rootShape = shape{aiCatalog, Warning, []member{optional("host", anObject), optional("extensions", anObject)}}
	hostShape = shape{aiCatalog, Warning, []member{
		required("displayName", aName).not("name"),
		optional("identifier", aName),
		optional("documentationUrl", aURI),
		optional("logoUrl", aURI),
	}}

	ownExtensionsShape = shape{ardsign, Warning, []member{
		optional(claims.WithdrawnExtension, objects),
		optional(claims.LogExtension, anObject),
	}}
	withdrawalShape = shape{ardsign, Warning, []member{required("identifier", aName), optional("version", aName)}}
	logShape        = shape{ardsign, Warning, []member{required("url", aURI), required("vkey", aName)}}

	entryShape = shape{ard, Error, []member{
		required("displayName", aName).not("name"),
		optional("description", aString),
		optional("tags", someStrings),
		optional("capabilities", someStrings),
		optional("representativeQueries", someStrings),
	}}
	catalogEntryShape = shape{aiCatalog, Warning, []member{
		optional("updatedAt", aTime),
		optional("publisher", anObject),
		optional("extensions", anObject),
	}}
	publisherShape = shape{aiCatalog, Warning, []member{
		required("identifier", aName).not("id"),
		required("displayName", aName).not("name"),
	}}

	singularShape = shape{ard, Error, []member{required("identity", aName).not("contributor")}}
	pluralShape   = shape{aiCatalog, Warning, []member{required("contributor", aURI).not("identity")}}
	claimsShape   = shape{aiCatalog, Warning, []member{
		optional("attestations", objects),
		optional("provenance", provenanceLinks),
		optional("trustSchema", anObject),
		optional("extensions", anObject),
	}}
	trustSchemaShape = shape{aiCatalog, Warning, []member{
		required("identifier", aName).not("id"),
		required("version", aName),
		optional("verificationMethods", someStrings),
	}}
	attestationShape = shape{aiCatalog, Warning, []member{
		required("type", aName),
		required("uri", aName).not("url"),
		optional("digest", aDigest),
		optional("size", aSize),
	}}
	validityShape   = shape{ardsign, Warning, []member{optional("validUntil", aTime)}}
	provenanceShape = shape{aiCatalog, Warning, []member{required("relation", aName), required("sourceId", aName)}}
)

// shape checks v, which lies at a location, if it is an object.
func (l *list) shape(s shape, at string, v jsondoc.Value) {
	if !v.IsObject() {
		return
	}
	for _, m := range s.members {
		value := v.Get(m.name)
		switch {
		case value == jsondoc.Absent && m.required:
			fix := fmt.Sprintf("add %q, as %s", m.name, m.form.name)
			if m.mistaken != "" && v.Get(m.mistaken) != jsondoc.Absent {
				fix = fmt.Sprintf("rename %q to %q", m.mistaken, m.name)
			}
			l.add(memberMissing.as(s.severity).withFix(fix), at+"/"+m.name, "%s requires %q", s.spec, m.name)
		case value != jsondoc.Absent && !m.form.fits(value):
			l.add(memberInvalid.as(s.severity).withFix("write it as "+m.form.name), at+"/"+m.name,
				"%s does not allow %.80s here", s.spec, value.Compact())
		}
	}
}

// elementsAt yields the first elements of the array called name in v, which
// lies at a location, each with its own location. The rest would only repeat
// their findings.
func elementsAt(at string, v jsondoc.Value, name string) iter.Seq2[string, jsondoc.Value] {
	return func(yield func(string, jsondoc.Value) bool) {
		i := 0
		for element := range v.Get(name).Elements() {
			if i == limit.Attestations.Max || !yield(fmt.Sprintf("%s/%s/%d", at, name, i), element) {
				return
			}
			i++
		}
	}
}

var reverseDNS = lazy.Regexp(`^[\w-]+(\.[\w-]+)+$`)

// extensionKeys reports the first key of v's "extensions" that has no namespace.
func (l *list) extensionKeys(at string, v jsondoc.Value) {
	for key := range v.Get("extensions").Members() {
		_, urlErr := origin.Parse(key)
		if urlErr != nil && !reverseDNS().MatchString(key) {
			keyAt := at + "/extensions/" + jsondoc.EscapePointer(key)
			l.add(extensionKey, keyAt, "the key %q may collide with another publisher's", key)
			return
		}
	}
}
