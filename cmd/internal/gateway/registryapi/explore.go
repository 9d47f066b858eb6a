package registryapi

import (
	"net/http"

	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

const defaultBuckets = 20

type exploreRequest struct {
	query  query
	facets []facetRequest
}

type facetRequest struct {
	field          string
	most, minCount int
}

type exploreAnswer struct {
	ResultType string                 `json:"resultType"`
	Facets     map[string]index.Facet `json:"facets"`
}

func parseExplore(body jsondoc.Value) (exploreRequest, error) {
	var e exploreRequest
	body, err := readObject(body, "the request", "query", "resultType")
	if err != nil {
		return e, err
	}
	if body.Get("query") != jsondoc.Absent {
		e.query, err = parseQuery(body.Get("query"))
		if err != nil {
			return e, err
		}
	}
	resultType, err := readObject(body.Get("resultType"), "resultType", "facets")
	if err != nil {
		return e, err
	}
	facets := resultType.Get("facets")
	if !facets.IsArray() {
		return e, invalid("resultType.facets must be an array, but is %s", facets.Kind())
	}
	if facets.Len() > limit.Facets.Max {
		return e, invalid("resultType is %v", limit.Facets.Exceeded())
	}
	for v := range facets.Elements() {
		facet, err := parseFacet(v)
		if err != nil {
			return e, err
		}
		e.facets = append(e.facets, facet)
	}
	return e, nil
}

func parseFacet(v jsondoc.Value) (facetRequest, error) {
	v, err := readObject(v, "a facet", "field", "limit", "minCount")
	if err != nil {
		return facetRequest{}, err
	}
	facet := facetRequest{field: v.Get("field").Text()}
	if facet.field == "" {
		return facet, invalid(`a facet needs a field, such as "type"`)
	}
	facet.most, err = readCount(string(v.Get("limit")), "limit", defaultBuckets)
	if err != nil {
		return facet, err
	}
	facet.most = min(facet.most, limit.Buckets.Max)
	facet.minCount, err = readCount(string(v.Get("minCount")), "minCount", 1)
	return facet, err
}

// Explore answers POST /explore, which never federates.
func (a *API) Explore(w http.ResponseWriter, r *http.Request, view View) {
	answer, err := a.explore(r, view)
	a.answer(w, r, answer, err)
}

func (a *API) explore(r *http.Request, view View) (*exploreAnswer, error) {
	body, err := readRequest(r)
	if err != nil {
		return nil, err
	}
	e, err := parseExplore(body)
	if err != nil {
		return nil, err
	}
	x, release := a.Index.Acquire()
	defer release()
	matched, err := x.Matching(r.Context(), view.Scope(), e.query.text, e.query.filter)
	if err != nil {
		return nil, err
	}
	answer := &exploreAnswer{ResultType: "facets", Facets: map[string]index.Facet{}}
	for _, facet := range e.facets {
		answer.Facets[facet.field] = index.Count(matched, e.query.context.Path(facet.field), facet.most, facet.minCount)
	}
	return answer, nil
}
