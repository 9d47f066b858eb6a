package credential

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestASignInThatBringsNoCode(t *testing.T) {
	for query, want := range map[string]string{
		"error=access_denied&code=c": `declined the sign-in: "access_denied"`,
		"code=":                      "came back without a code",
	} {
		w := newWorld(t)
		client := w.clientWith(Secrets{}, &SignIn{Folder: w.folder, Open: w.answering(query)})
		_, err := send(t.Context(), client, endpoint)
		testpub.WantError(t, err, want)
	}
}

func TestABodyThatCanBeSentOnlyOnce(t *testing.T) {
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, endpoint, io.MultiReader(strings.NewReader("body")))
	resp, err := newWorld(t).signedIn().Do(req)
	if err == nil {
		resp.Body.Close()
	}
	testpub.WantError(t, err, "a body that can be sent again")
}

func TestOAuthRedirectsEnd(t *testing.T) {
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, endpoint, nil)
	f := flow{guarded: newWorld(t).client}
	var via []*http.Request
	for range limit.Redirects.Max {
		via = append(via, req)
	}
	req.Header.Set("Referer", endpoint+"?key=s3cret")
	testpub.WantError(t, f.checkRedirect(req, via), "")
	if req.Referer() != "" {
		t.Error("a redirect tells where it came from")
	}
	testpub.WantError(t, f.checkRedirect(req, append(via, req)), "redirects limit")
	req.URL.Scheme = "http"
	testpub.WantError(t, f.checkRedirect(req, via), "it is plain http")
}

func TestTokenFilesThatAreNotUsed(t *testing.T) {
	for file, want := range map[string]string{
		`{"version":1,"s3cret"`: "not a file of tokens",
		`{"version":99}`:        "its version is 99",
	} {
		_, err := parseTokens([]byte(file))
		testpub.WantError(t, err, want)
	}
	testpub.WantError(t, tokenFile{}.write(tokens{}), "there is no folder")
}
