package index

import (
	"fmt"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// ARD reads an entry as JSON-LD, so a member and a filter's key are the same
// if their names expand to the same IRI (sections 4.1 and 5.3.1).
const (
	baseContext = "https://agenticresourcediscovery.org/context/v1"
	namespace   = "https://agenticresourcediscovery.org/ns#"

	identifierIRI = namespace + "identifier"
	typeIRI       = namespace + "mediaType"
	versionIRI    = namespace + "version"
	publisherIRI  = namespace + "publisher"
	trustIRI      = namespace + "trustManifest"
)

// coreTerms spares each entry its own copy of the usual IRIs.
var coreTerms = map[string]string{
	"identifier":            identifierIRI,
	"type":                  typeIRI,
	"version":               versionIRI,
	"publisher":             publisherIRI,
	"trustManifest":         trustIRI,
	"displayName":           namespace + "displayName",
	"description":           namespace + "description",
	"url":                   namespace + "url",
	"data":                  namespace + "data",
	"digest":                namespace + "digest",
	"tags":                  namespace + "tags",
	"capabilities":          namespace + "capabilities",
	"representativeQueries": namespace + "representativeQueries",
	"updatedAt":             namespace + "updatedAt",
	"metadata":              namespace + "metadata",
}

// IsCoreKey reports whether a filter's key starts with a term that ARD or AI Catalog defines.
func IsCoreKey(key string) bool {
	term, _, _ := strings.Cut(key, ".")
	return coreTerms[term] != "" || isTrustName(term)
}

// isEstablished reports whether the gate, and not the entry, gives the value of a term.
func isEstablished(iri string) bool {
	switch iri {
	case identifierIRI, typeIRI, versionIRI, publisherIRI:
		return true
	}
	name, isCore := strings.CutPrefix(iri, namespace)
	return isCore && (isTrustName(name) || name == "attestations")
}

// isTrustName knows ARD's trustManifest, AI Catalog's trustManifests, and the
// TrustManifest of ARD's entry schema.
func isTrustName(name string) bool {
	return strings.EqualFold(name, "trustManifest") || strings.EqualFold(name, "trustManifests")
}

// A Context maps the terms and prefixes of a JSON-LD @context to their
// definitions. ARD's base context lies under it, so nil is that alone.
type Context map[string]string

// ParseContext reads a @context, which may be absent. It fetches nothing, so
// the only context that may be named by its URL is ARD's. With an error it
// returns the definitions that it could read.
func ParseContext(v jsondoc.Value) (Context, error) {
	if v == jsondoc.Absent {
		return nil, nil
	}
	c := Context{}
	if !v.IsArray() {
		return c, c.define(v)
	}
	var failure error
	for layer := range v.Elements() {
		if err := c.define(layer); err != nil {
			failure = err
		}
	}
	return c, failure
}

func (c Context) define(layer jsondoc.Value) error {
	switch {
	case layer == "null" || layer.Text() == baseContext:
		return nil
	case layer.IsString():
		return fmt.Errorf("the context %q is not fetched: write its terms out", text.Shorten(layer.Text(), 100))
	case !layer.IsObject():
		return fmt.Errorf("a context must be an object, but is %s", layer.Kind())
	}
	for term, definition := range layer.Members() {
		if len(c) == limit.ContextTerms.Max {
			return limit.ContextTerms.Exceeded()
		}
		if definition.IsObject() {
			definition = definition.Get("@id")
		}
		if definition.Text() != "" {
			c[term] = definition.Text()
		}
	}
	return nil
}

// maxExpansions bounds definitions that refer to others, or to themselves.
const maxExpansions = 4

// expand returns the IRI of a term, of a compact IRI such as "okf:taxonomy", or of an IRI.
func (c Context) expand(name string) string {
	for range maxExpansions {
		next := c.expandOnce(name)
		if next == name {
			break
		}
		name = next
	}
	return name
}

func (c Context) expandOnce(name string) string {
	prefix, suffix, hasPrefix := strings.Cut(name, ":")
	switch {
	case c[name] != "" && name != "@vocab":
		return c[name]
	case coreTerms[name] != "":
		return coreTerms[name]
	case strings.HasPrefix(name, "@") || strings.HasPrefix(suffix, "//"):
		return name
	case hasPrefix && c[prefix] != "":
		return c[prefix] + suffix
	case hasPrefix && prefix == "ard":
		return namespace + suffix
	case hasPrefix:
		return name
	case c["@vocab"] != "":
		return c["@vocab"] + name
	}
	return namespace + name
}

// A Path is a filter's key or a facet's field: a term, and the literal names below it.
type Path struct {
	iri   string
	below string
}

// Path resolves a key such as "trustManifest.attestations.type".
func (c Context) Path(key string) Path {
	// The dots in the host of an IRI separate nothing.
	start := 0
	if strings.Contains(key, "://") {
		start = strings.LastIndexAny(key, "/#")
	}
	end, below, _ := strings.Cut(key[start:], ".")
	iri := c.expand(key[:start] + end)

	name, isCore := strings.CutPrefix(iri, namespace)
	switch {
	case isCore && isTrustName(name):
		return Path{trustIRI, below}
	case isCore && name == "attestations":
		return Path{trustIRI, strings.TrimSuffix("attestations."+below, ".")}
	}
	for part := range strings.SplitSeq(below, ".") {
		if isTrustName(part) {
			return Path{} // a trust manifest under "host" or "data" was not verified, and matches nothing
		}
	}
	return Path{iri, below}
}
