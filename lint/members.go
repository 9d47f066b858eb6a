package lint

import (
	"errors"
	"mime"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

var majorMinor = regexp.MustCompile(`^0*(\d+)\.\d+$`)

func (l *list) root(d document) {
	at, root := d.prefix+d.root, jsondoc.Of(d)
	version := root.Get("specVersion")
	switch parts := majorMinor.FindStringSubmatch(version.Text()); {
	case version == "":
		l.add(specVersion, at+"/specVersion", `AI Catalog requires "specVersion"`)
	case parts == nil:
		l.add(specVersion, at+"/specVersion", `%.80s is not a string of the form "Major.Minor"`, version.Compact())
	case parts[1] != "0" && parts[1] != "1":
		l.add(specVersion, at+"/specVersion", "consumers of AI Catalog 1 refuse version %s", version.Text())
	}
	if root.Get("host") == "" && d.depth == 0 {
		l.add(hostMissing, at+"/host", "the manifest does not say who operates it")
	}
	l.shape(rootShape, at, root)
	l.shape(hostShape, at+"/host", root.Get("host"))
	l.extensions(at, root)
	for name, v := range root.Members() {
		if name != "entries" && v.CheckNumbers() != nil {
			l.numbers(at+"/"+jsondoc.EscapePointer(name), v)
			break
		}
	}
	if len(d.Entries()) == 0 {
		l.add(entriesEmpty, at+"/entries", "there is nothing to discover")
	}
}

func (l *list) numbers(at string, v jsondoc.Value) {
	if err := v.CheckNumbers(); err != nil {
		l.add(numberUnsafe, at, "%v", err)
	}
}

// repeats finds what AI Catalog takes for one artifact, and we for two.
func (l *list) repeats(d document) {
	first := map[[2]string]*catalog.Entry{}
	for _, e := range d.Entries() {
		key := [2]string{e.Identifier(), e.Version()}
		switch other := first[key]; {
		case e.Err() != nil:
		case other == nil:
			first[key] = e
		default:
			l.add(identifierRepeated, d.prefix+e.Pointer()+"/identifier",
				"%s has the same identifier and version under another type; AI Catalog requires the two to be unique", other.Pointer())
		}
	}
}

func (l *list) entry(d document, e *catalog.Entry) {
	at, v := d.prefix+e.Pointer(), jsondoc.Of(e)
	if err := e.Err(); err != nil {
		r := entryMalformed
		if errors.Is(err, catalog.ErrDuplicate) {
			r = entryDuplicate
		}
		pointer, cause, _ := strings.Cut(err.Error(), ": ")
		l.add(r.mended(problem.HintOf(err)), d.prefix+pointer, "%s", cause)
	}
	if !v.IsObject() {
		return
	}
	if _, err := catalog.Publisher(e.Identifier()); err != nil && e.Identifier() != "" {
		l.add(identifierInvalid.mended(problem.HintOf(err)), at+"/identifier", "%v, so nobody can sign for it", err)
	}
	if id := v.Get("@id").Text(); strings.HasPrefix(id, "urn:air:") && id != e.Identifier() {
		l.add(memberInvalid.mended(`make "@id" repeat "identifier"`), at+"/@id", "it names another resource than the identifier")
	}
	if mediaType, _, err := mime.ParseMediaType(e.Type()); e.Type() != "" && (err != nil || !strings.Contains(mediaType, "/")) {
		l.add(typeInvalid, at+"/type", "%q is not a media type", e.Type())
	}
	if e.URL() != "" && !isHTTPS(e.URL()) {
		l.add(urlInvalid, at+"/url", "consumers do not fetch %q", e.URL())
	}
	l.shape(entryShape, at, v)
	l.shape(catalogEntryShape, at, v)
	l.shape(publisherShape, at+"/publisher", v.Get("publisher"))
	l.extensions(at, v)
	l.numbers(at, v)
	l.queries(at+"/representativeQueries", v.Get("representativeQueries"))
}

func (l *list) queries(at string, v jsondoc.Value) {
	switch n := len(slices.Collect(v.Elements())); {
	case v != "" && !v.IsArray(): // reported by its shape
	case n == 0:
		l.add(queriesCount, at, "with no representative queries, a registry's search will not find the entry")
	case n < 2 || n > 5:
		l.add(queriesCount, at, "ARD asks for 2 to 5 representative queries, not %d", n)
	}
}

func isHTTPS(s string) bool {
	u, err := url.Parse(s)
	return err == nil && u.Scheme == "https" && u.Hostname() != "" && u.User == nil
}
