package registryapi

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

const defaultListPage = 20

type listRequest struct {
	filter index.Filter
	order  []sortKey
	page   page
}

type listAnswer struct {
	Items     []jsondoc.Value `json:"items"`
	Total     int             `json:"total"`
	PageToken string          `json:"pageToken,omitempty"`
}

func parseList(rawQuery string) (listRequest, error) {
	var l listRequest
	params, err := url.ParseQuery(rawQuery)
	if err != nil {
		return l, invalid("the query cannot be read: %v", err)
	}
	size, token := params.Get("pageSize"), params.Get("pageToken")
	params.Del("pageSize")
	params.Del("pageToken")
	l.page, err = parsePage(size, defaultListPage, token, params.Encode())
	if err != nil {
		return l, err
	}
	l.order, err = parseOrder(params.Get("orderBy"))
	if err != nil {
		return l, err
	}
	params.Del("orderBy")
	l.filter, err = parseListFilter(params)
	return l, err
}

// List answers GET /agents.
func (a *API) List(w http.ResponseWriter, r *http.Request, view View) {
	answer, err := a.list(r, view)
	a.answer(w, r, answer, err)
}

func (a *API) list(r *http.Request, view View) (*listAnswer, error) {
	l, err := parseList(r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	x, release := a.Index.Acquire()
	defer release()
	entries, err := x.Matching(r.Context(), view.Scope(), "", l.filter)
	if err != nil {
		return nil, err
	}
	// A stable sort by each key, from the last to the first, leaves ties in the order of identifiers.
	for _, key := range slices.Backward(l.order) {
		key.sort(entries)
	}

	start, end, next, err := l.page.cut(entries)
	if err != nil {
		return nil, err
	}
	answer := &listAnswer{Total: len(entries), PageToken: next}
	for _, e := range entries[start:end] {
		answer.Items = append(answer.Items, jsondoc.Value(e.JSON))
	}
	return answer, nil
}

// A sortKey is one field of orderBy.
type sortKey struct {
	term       string
	descending bool
}

// sortTerms maps the fields of orderBy, in lower case and without underscores, to terms.
var sortTerms = map[string]string{
	"name": "displayName", "displayname": "displayName", "identifier": "identifier", "type": "type",
	"publisher": "publisher", "publisherid": "publisher", "createdat": "createdAt", "updatedat": "updatedAt",
}

// parseOrder reads a list such as "name, created_at DESC".
func parseOrder(orderBy string) ([]sortKey, error) {
	if strings.TrimSpace(orderBy) == "" {
		return nil, nil
	}
	var order []sortKey
	for field := range strings.SplitSeq(strings.ToLower(orderBy), ",") {
		name, direction, _ := strings.Cut(strings.TrimSpace(field), " ")
		direction = strings.TrimSpace(direction)
		key := sortKey{term: sortTerms[strings.ReplaceAll(name, "_", "")], descending: direction == "desc"}
		if key.term == "" || !slices.Contains([]string{"", "asc", "desc"}, direction) {
			return nil, invalid("cannot order by %s: use displayName, identifier, type, publisher, "+
				"createdAt or updatedAt, each with ASC or DESC", quote(field))
		}
		// A second key on one term could change nothing.
		if !slices.ContainsFunc(order, func(earlier sortKey) bool { return earlier.term == key.term }) {
			order = append(order, key)
		}
	}
	return order, nil
}

func (k sortKey) sort(entries []*index.Entry) {
	values := make(map[*index.Entry]string, len(entries))
	for _, e := range entries {
		values[e] = k.value(e)
	}
	slices.SortStableFunc(entries, func(a, b *index.Entry) int {
		if k.descending {
			a, b = b, a
		}
		return cmp.Compare(values[a], values[b])
	})
}

// value returns text that sorts as the entry should.
func (k sortKey) value(e *index.Entry) string {
	value := e.Text(k.term)
	if k.term != "createdAt" && k.term != "updatedAt" {
		return strings.ToLower(value)
	}
	instant, ok := parseTime(value)
	if !ok {
		return ""
	}
	return instant.UTC().Format("2006-01-02T15:04:05.000000000")
}
