package registry

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// maxPageSize is the most that ARD lets a client ask for.
const maxPageSize = 100

// A target is one registry, with what it alone is granted.
type target struct {
	url   string
	token string
	typed bool
}

// String returns the URL as it may be shown.
func (t target) String() string { return origin.WithoutQuery(t.url) }

type request struct {
	Query struct {
		Context map[string]string   `json:"@context,omitempty"`
		Text    string              `json:"text"`
		Filter  map[string][]string `json:"filter,omitempty"`
	} `json:"query"`
	Federation string `json:"federation,omitempty"`
	PageSize   int    `json:"pageSize"`
	PageToken  string `json:"pageToken,omitempty"`
}

type page struct {
	results   []Result
	referrals []string
	next      string
}

// post fetches one page, and waits where the registry asks it to.
func (t target) post(ctx context.Context, client *http.Client, q Query, pageToken string) (*page, error) {
	r, err := t.request(q, pageToken)
	if err != nil {
		return nil, err
	}
	var body []byte
	var resp *fetch.Response
	interrupted := fetch.DefaultBackoff(client).Do(ctx, func() (http.Header, bool) {
		body, resp, err = fetch.Get(ctx, client, r)
		if err != nil {
			return nil, false
		}
		return resp.Header, resp.Status == http.StatusTooManyRequests
	})
	switch {
	case interrupted != nil:
		return nil, problem.Unavailable.Errorf("%s: %w", t, interrupted)
	case err != nil:
		return nil, err
	case resp.Status == http.StatusTooManyRequests:
		wait, _ := fetch.RetryAfter(resp.Header)
		return nil, t.refusal(resp.Status, body).WithHint("try again in %v", max(wait, time.Second))
	case resp.Status != http.StatusOK:
		return nil, t.refusal(resp.Status, body)
	}
	p, err := parsePage(body)
	if err != nil {
		return nil, problem.Unavailable.Errorf("%s: %w", t, err).
			WithHint("check that this is the URL of an ARD registry")
	}
	return p, nil
}

func (t target) request(q Query, pageToken string) (fetch.Request, error) {
	r := request{Federation: q.Federation, PageSize: min(q.Limit, maxPageSize), PageToken: pageToken}
	r.Query.Context, r.Query.Text, r.Query.Filter = q.Context, q.Text, q.Filter
	body, err := json.Marshal(r, json.Deterministic(true))
	if err != nil {
		return fetch.Request{}, problem.BadInput.Errorf("the query cannot be sent: %w", err)
	}
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, application/problem+json"}}
	if t.token != "" {
		header.Set("Authorization", "Bearer "+t.token) // which holds redirects to the origin
	}
	return fetch.Request{
		URL: t.url, Method: http.MethodPost, Header: header, Body: body,
		Limit: limit.SearchPage, AnyStatus: true, Typed: t.typed,
	}, nil
}

// parsePage reads an answer. It copies what it keeps, so that a few
// identifiers do not hold a large page in memory.
func parsePage(body []byte) (*page, error) {
	doc, err := jsondoc.Parse(body)
	if err != nil {
		return nil, err
	}
	results := doc.Root.Get("results")
	if !results.IsArray() && results != "null" {
		return nil, fmt.Errorf("/results: must be an array, but is %s", results.Kind())
	}
	str := func(v jsondoc.Value, name string) string { return strings.Clone(v.Get(name).Text()) }
	p := &page{next: cmp.Or(str(doc.Root, "nextPageToken"), str(doc.Root, "pageToken"))}
	for v := range results.Elements() {
		if len(p.results) == limit.SearchResults.Max {
			return nil, limit.SearchResults.Exceeded()
		}
		score, err := strconv.ParseFloat(string(v.Get("score")), 64)
		if err != nil {
			score = 0
		}
		p.results = append(p.results, Result{
			Identifier: str(v, "identifier"), Version: str(v, "version"), Type: str(v, "type"),
			URL: str(v, "url"), Score: score,
		})
	}
	for v := range doc.Root.Get("referrals").Elements() {
		p.referrals = append(p.referrals, str(v, "url"))
		if len(p.referrals) == maxPageSize {
			break
		}
	}
	return p, nil
}

// refusal reads an error in ARD's shape or in that of RFC 9457.
func (t target) refusal(status int, body []byte) *problem.Error {
	doc, _ := jsondoc.Parse(body) // any other body leaves the status to speak
	detail := ""
	for _, name := range []string{"errorCode", "message", "title", "detail"} {
		if s := doc.Root.Get(name).Text(); s != "" {
			detail += ": " + origin.HideQueries(s)
		}
	}
	if t.token != "" {
		detail = strings.ReplaceAll(detail, t.token, "[token]")
	}
	cause := fmt.Errorf("%s: %w%s", t, &fetch.StatusError{Status: status}, text.Safe(text.Shorten(detail, 300)))
	switch status {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return problem.BadInput.Errorf("%w", cause).WithHint("a registry may refuse a filter key that it does not index")
	case http.StatusUnauthorized, http.StatusForbidden:
		return problem.Unavailable.Errorf("%w", cause).WithHint("the registry needs a bearer token that it accepts")
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		return problem.Unavailable.Errorf("%w", cause).WithHint("give the registry's base URL, below which /search lies")
	}
	return problem.Unavailable.Errorf("%w", cause)
}
