package logapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"mime/multipart"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/log/ledger"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
)

// A log that pushes back is asked this often, and waited for this long in all.
const (
	maxAttempts = 8
	maxWait     = 2 * time.Minute
)

// A Client appends to a remote log, and believes only the proof.
type Client struct {
	URL        string
	Policy     *tlog.Policy
	HTTPClient *http.Client
	// Note is told of each retry.
	Note func(message string)
}

// Append sends a release, and verifies the proof that comes back. Added and
// Superseded in the result are the log's word.
func (c Client) Append(ctx context.Context, m *catalog.Manifest, artifacts [][]byte) (ledger.Receipt, error) {
	body, resp, err := c.post(ctx, m, artifacts)
	if err == nil && resp.Status == http.StatusRequestEntityTooLarge && len(artifacts) > 0 {
		c.Note("the log finds the request too large, so the manifest is sent without its artifacts")
		body, resp, err = c.post(ctx, m, nil)
	}
	if err != nil {
		return ledger.Receipt{}, err
	}
	if resp.Status != http.StatusOK {
		return ledger.Receipt{}, c.refused(resp.Status, body)
	}
	inclusion, err := c.Policy.VerifyProof(body, m)
	if err != nil {
		return ledger.Receipt{}, problem.KindOf(err).
			Errorf("%s answered with a proof that does not verify: %v", c.URL, err).
			WithHint("check that %s or %s is this log's", option.Log, option.Witnesses)
	}
	outcome := resp.Header.Get(outcomeHeader)
	return ledger.Receipt{
		Inclusion: inclusion, Proof: body, Added: outcome == added, Superseded: outcome == superseded,
	}, nil
}

// post asks until the log stops pushing back, or has done so for too long.
func (c Client) post(ctx context.Context, m *catalog.Manifest, artifacts [][]byte) ([]byte, *fetch.Response, error) {
	contentType, form, err := encodeForm(m, artifacts)
	if err != nil {
		return nil, nil, err
	}
	req := fetch.Request{
		URL: strings.TrimRight(c.URL, "/") + "/add", Method: http.MethodPost,
		Header: http.Header{"Content-Type": {contentType}}, Body: form,
		Limit: limit.Proof, AnyStatus: true, SameOrigin: true, Typed: true,
	}
	var body []byte
	var resp *fetch.Response
	pushback := fetch.Backoff{
		Attempts: maxAttempts, FirstWait: time.Second / 2, LongestWait: maxWait, Total: maxWait, Jitter: 0.25,
		Notify: func(wait time.Duration) {
			c.Note(fmt.Sprintf("%v; trying again in %s", c.refused(resp.Status, body), wait.Round(time.Second)))
		},
	}
	interrupted := pushback.Do(ctx, func() (http.Header, bool) {
		body, resp, err = fetch.Get(ctx, c.HTTPClient, req)
		if err != nil {
			return nil, false
		}
		return resp.Header, resp.Status == http.StatusTooManyRequests || resp.Status == http.StatusServiceUnavailable
	})
	return body, resp, cmp.Or(interrupted, err)
}

func encodeForm(m *catalog.Manifest, artifacts [][]byte) (contentType string, body []byte, err error) {
	var buf bytes.Buffer
	form := multipart.NewWriter(&buf)
	err = form.WriteField(manifestPart, m.Text())
	for _, artifact := range artifacts {
		err = errors.Join(err, form.WriteField(artifactPart, string(artifact)))
	}
	err = errors.Join(err, form.Close())
	return form.FormDataContentType(), buf.Bytes(), err
}

func (c Client) refused(status int, body []byte) error {
	var r refusal
	if json.Unmarshal(body, &r) != nil || r.Detail == "" {
		return c.notFromLog(status)
	}
	kind, verb := problem.Unavailable, "could not log the release"
	switch status {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusConflict,
		http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		kind, verb = problem.Refused, "refused the release"
	}
	return kind.Errorf("%s %s: %s", c.URL, verb, text.Shorten(r.Detail, 1000)).WithHint("%s", text.Shorten(r.Hint, 300))
}

// notFromLog explains an answer that no ardlog gave: a proxy's, or a static host's.
func (c Client) notFromLog(status int) error {
	kind := problem.Unavailable
	var hint string
	switch {
	case status == http.StatusRequestEntityTooLarge:
		kind = problem.Refused // asking again will not help
		hint = "a proxy before the log finds the request too large; ask the log's operator to raise its size limit"
	case status == http.StatusTooManyRequests:
		hint = "a proxy before the log limits the rate of requests; try again later, which never logs a release twice"
	case status >= http.StatusInternalServerError && status != http.StatusNotImplemented:
		hint = "the log is down, or a proxy before it cannot reach it; try again, which never logs a release twice"
	default:
		hint = fmt.Sprintf("to append, %s names an ardlog or a local folder; a static copy of a log takes no releases",
			option.LogLocation)
	}
	return kind.Errorf("%s: %w", c.URL, &fetch.StatusError{Status: status}).WithHint("%s", hint)
}
