package registryapi

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// readRequest returns the JSON object in a request's body.
func readRequest(r *http.Request) (jsondoc.Value, error) {
	body, err := limit.RegistryRequest.ReadAll(r.Body)
	if limit.Is(err) {
		return "", Errorf(http.StatusRequestEntityTooLarge, "the request is %v", err)
	}
	if err != nil {
		return "", invalid("the request broke off")
	}
	doc, err := jsondoc.Parse(body)
	if err != nil {
		return "", invalid("the request is not JSON: %v", err)
	}
	return doc.Root, nil
}

// readObject returns v without its null members, which count as absent. It
// refuses a member that it does not know: a misspelt "filter" that was skipped
// would return what the client meant to leave out.
func readObject(v jsondoc.Value, where string, known ...string) (jsondoc.Value, error) {
	if !v.IsObject() {
		return "", invalid("%s must be an object, but is %s", where, v.Kind())
	}
	for name := range v.Members() {
		if !slices.Contains(known, name) {
			return "", invalid("%s has no member %s: it has %s", where, quote(name), strings.Join(known, ", "))
		}
	}
	return v.Map(func(_ string, member jsondoc.Value) jsondoc.Value {
		if member == "null" {
			return jsondoc.Absent
		}
		return member
	}), nil
}

func readString(object jsondoc.Value, name string) (string, error) {
	v := object.Get(name)
	if v != jsondoc.Absent && !v.IsString() {
		return "", invalid("%s must be a string, but is %s", name, v.Kind())
	}
	return v.Text(), nil
}

// readCount reads a whole number. As in other APIs of this style, 0 asks for the default.
func readCount(number, name string, byDefault int) (int, error) {
	if number == "" {
		return byDefault, nil
	}
	n, err := strconv.ParseUint(number, 10, 31)
	if err != nil {
		return 0, invalid("%s must be a whole number from 0 up, but is %s", name, quote(number))
	}
	if n == 0 {
		return byDefault, nil
	}
	return int(n), nil
}

// A query is the part that /search and /explore share (section 5.3.1).
type query struct {
	text    string
	context index.Context
	filter  index.Filter
	// keys is the filter as the client wrote it.
	keys map[string][]string
}

func parseQuery(v jsondoc.Value) (query, error) {
	var q query
	v, err := readObject(v, "query", "@context", "text", "filter")
	if err != nil {
		return q, err
	}
	q.text, err = readString(v, "text")
	if err != nil {
		return q, err
	}
	q.text = strings.TrimSpace(q.text)
	q.context, err = index.ParseContext(v.Get("@context"))
	if err != nil {
		return q, invalid("@context: %v", err)
	}

	filter := v.Get("filter")
	if filter != jsondoc.Absent && !filter.IsObject() {
		return q, invalid("filter must be an object, but is %s", filter.Kind())
	}
	q.keys = map[string][]string{}
	for key, wanted := range filter.Members() {
		if len(q.filter) == limit.FilterKeys.Max {
			return q, invalid("filter is %v", limit.FilterKeys.Exceeded())
		}
		values, err := filterValues(key, wanted)
		if err != nil {
			return q, err
		}
		q.keys[key] = values
		q.filter = append(q.filter, index.OneOf(q.context.Path(key), values))
	}
	return q, nil
}

// filterValues reads an array of scalars, or one alone.
func filterValues(key string, wanted jsondoc.Value) ([]string, error) {
	if !wanted.IsArray() {
		wanted = jsondoc.Array(wanted)
	}
	var values []string
	for v := range wanted.Elements() {
		switch {
		case v.IsString():
			values = append(values, v.Text())
		case v.IsArray() || v.IsObject() || v == "null":
			return nil, invalid("the filter on %s takes strings, numbers and booleans, but has %s", quote(key), v.Kind())
		default:
			values = append(values, string(v))
		}
	}
	return values, nil
}

// id is the same for two queries only if they ask the same.
func (q query) id() string {
	// Marshal sorts a map's keys, and cannot fail on strings that came from JSON.
	id, _ := jsondoc.Marshal([]any{q.text, q.context, q.keys})
	return string(id)
}
