package registryapi

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// The modes of federation (section 5.4).
const (
	federateAuto      = "auto"
	federateReferrals = "referrals"
	federateNone      = "none"
)

const defaultSearchPage = 10

type searchRequest struct {
	query      query
	federation string
	page       page
}

type searchAnswer struct {
	Results   []jsondoc.Value `json:"results"`
	Referrals []referral      `json:"referrals,omitempty"`
	PageToken string          `json:"pageToken,omitempty"`
}

// A result is a hit, and the base URL of the registry that indexed it.
type result struct {
	index.Hit
	source string
	// upstream is the entry as it was judged, if an upstream registry found it.
	upstream *gate.Entry
}

func parseSearch(body jsondoc.Value) (searchRequest, error) {
	var s searchRequest
	body, err := readObject(body, "the request", "query", "federation", "pageSize", "pageToken")
	if err != nil {
		return s, err
	}
	s.query, err = parseQuery(body.Get("query"))
	if err != nil {
		return s, err
	}
	if s.query.text == "" {
		return s, invalid("a search needs query.text: to browse, use GET /agents")
	}
	s.federation, err = readString(body, "federation")
	if err != nil {
		return s, err
	}
	s.federation = cmp.Or(s.federation, federateAuto)
	if !slices.Contains([]string{federateAuto, federateReferrals, federateNone}, s.federation) {
		return s, invalid("federation must be auto, referrals or none, but is %s", quote(s.federation))
	}
	token, err := readString(body, "pageToken")
	if err != nil {
		return s, err
	}
	s.page, err = parsePage(string(body.Get("pageSize")), defaultSearchPage, token, s.query.id())
	return s, err
}

// Search answers POST /search.
func (a *API) Search(w http.ResponseWriter, r *http.Request, view View) {
	answer, err := a.search(w.Header(), r, view)
	a.answer(w, r, answer, err)
}

func (a *API) search(header http.Header, r *http.Request, view View) (*searchAnswer, error) {
	body, err := readRequest(r)
	if err != nil {
		return nil, err
	}
	s, err := parseSearch(body)
	if err != nil {
		return nil, err
	}
	results, err := a.searchIndex(r, view, s)
	if err != nil {
		return nil, err
	}
	if s.federation == federateAuto && a.Federation != nil {
		results, err = a.addUpstream(header, r, view, s.query, results)
		if err != nil {
			return nil, err
		}
	}

	entries := make([]*index.Entry, len(results))
	for i, result := range results {
		entries[i] = result.Entry
	}
	start, end, next, err := s.page.cut(entries)
	if err != nil {
		return nil, err
	}
	answer := &searchAnswer{PageToken: next}
	for _, result := range results[start:end] {
		// These replace any members of the entry's own with the same names.
		entry := jsondoc.Value(result.JSON).Set("score", jsondoc.Int(int64(result.Score)))
		entry = entry.SetText("source", result.source).SetText("gateway", view.RelayURL(result.Entry))
		answer.Results = append(answer.Results, entry)
	}
	if s.federation == federateReferrals {
		answer.Referrals, err = a.referrals(r.Context(), view)
	}
	return answer, err
}

func (a *API) searchIndex(r *http.Request, view View, s searchRequest) ([]result, error) {
	x, release := a.Index.Acquire()
	defer release()
	hits, err := x.Search(r.Context(), view.Scope(), s.query.text, s.query.filter, s.page.needs())
	results := make([]result, len(hits))
	for i, hit := range hits {
		results[i] = result{Hit: hit, source: view.URL()}
	}
	return results, err
}
