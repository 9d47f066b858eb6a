package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/secret"
)

const formType = "application/x-www-form-urlencoded"

// A flow makes OAuth's own requests for one endpoint. Their URLs come from the server,
// so they are held to the address guard, to https and to a size. They carry none of
// the endpoint's other credentials.
type flow struct {
	Secrets
	endpoint string
	owner    func() secret.Owner
	// guarded is the client that knows the address guard.
	guarded *http.Client
	// checkAuthority judges each POST, whose body holds a secret, a code or a token.
	checkAuthority func(address string) error
}

// check says why a request must not be made, or returns nil.
func (f *flow) check(method, address string) error {
	if err := fetch.CheckEndpoint(f.guarded, address); err != nil {
		return fmt.Errorf("%s: %w", shownURL(address), err)
	}
	if method == http.MethodGet {
		return nil
	}
	return f.checkAuthority(address)
}

func (f *flow) checkRedirect(req *http.Request, via []*http.Request) error {
	req.Header.Del("Referer") // which holds the last URL's query
	if len(via) > limit.Redirects.Max {
		return limit.Redirects.Exceeded()
	}
	if via[0].Method != http.MethodGet && origin.Of(req.URL) != origin.Of(via[0].URL) {
		return &fetch.RedirectError{To: req.URL}
	}
	return f.check(req.Method, req.URL.String())
}

// get returns the JSON object at a URL, or the absent value if there is none. Sites
// answer an unknown path with 401, 403 or their home page, as well as with 404.
func (f *flow) get(ctx context.Context, address string) (jsondoc.Value, error) {
	doc, err := f.ask(ctx, http.MethodGet, address, http.Header{}, "")
	if answer, ok := errors.AsType[*providerError](err); ok && answer.status != 0 && !isDown(answer.status) {
		return jsondoc.Absent, nil
	}
	return doc, err
}

// ask returns the JSON object that answers a request. Its error repeats none of the secrets.
func (f *flow) ask(
	ctx context.Context, method, address string, header http.Header, body string, secrets ...string,
) (jsondoc.Value, error) {
	if err := f.check(method, address); err != nil {
		return jsondoc.Absent, err
	}
	req, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return jsondoc.Absent, err
	}
	req.Header = header
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", "ardsign")
	client := http.Client{
		Transport:     f.guarded.Transport,
		CheckRedirect: f.checkRedirect,
		Timeout:       fetch.Timeout(f.guarded),
	}
	resp, err := client.Do(req)
	if err != nil {
		return jsondoc.Absent, unanswered(address, err)
	}
	defer resp.Body.Close()
	data, err := limit.OAuthDocument.ReadAll(resp.Body)
	if err != nil {
		return jsondoc.Absent, unanswered(address, err)
	}

	doc := parseAnswer(resp.Header.Get("Content-Type"), data)
	code := doc.Get("error").Text()
	isSuccess := resp.StatusCode < http.StatusMultipleChoices
	if isSuccess && doc.IsObject() && code == "" {
		return doc, nil
	}
	description := cmp.Or(doc.Get("error_description").Text(), doc.Get("message").Text(), doc.Text())
	answer := newProviderError(address, resp.StatusCode, code, description, secrets...)
	if isSuccess && !doc.IsObject() {
		answer.description, answer.isOutage = "a page that is no JSON", true // as during maintenance
	}
	answer.isPage = !doc.IsObject()
	return jsondoc.Absent, answer
}

// parseAnswer returns a body as a JSON object or, if it is plain text, as a string.
// Older token endpoints answer with a form.
func parseAnswer(contentType string, data []byte) jsondoc.Value {
	if doc, err := jsondoc.Parse(data); err == nil {
		return doc.Root
	}
	mediaType, _, _ := mime.ParseMediaType(contentType)
	if mediaType != formType && mediaType != "text/plain" {
		return jsondoc.Absent
	}
	body := strings.ToValidUTF8(strings.TrimSpace(string(data)), "")
	form, _ := url.ParseQuery(body) // what is malformed is left out
	if !form.Has("access_token") && !form.Has("error") {
		return jsondoc.String(body)
	}
	doc := jsondoc.Absent
	for _, name := range []string{"access_token", "refresh_token", "expires_in", "error", "error_description"} {
		doc = doc.SetText(name, strings.ToValidUTF8(form.Get(name), ""))
	}
	return doc
}
