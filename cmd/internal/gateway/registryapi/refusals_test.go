package registryapi

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestListQueriesThatAreNotRead(t *testing.T) {
	for query, want := range map[string]string{
		"type=%zz": "the query cannot be read",
		strings.Repeat("type=a&", limit.FilterKeys.Max+1): "keys per filter limit",
	} {
		_, err := parseList(query)
		testpub.WantError(t, err, want)
	}
}

func TestARequestThatBreaksOff(t *testing.T) {
	body := io.MultiReader(strings.NewReader("{}"), iotest.ErrReader(io.ErrUnexpectedEOF))
	_, err := readRequest(httptest.NewRequest(http.MethodPost, "/", body))
	testpub.WantError(t, err, "the request broke off")
}

func TestUpstreamURLsThatAreNotUsable(t *testing.T) {
	for _, url := range []string{"registry.example", "ftp://registry.example", "https://me@registry.example", "https://%zz"} {
		_, err := ParseUpstream(url)
		testpub.WantError(t, err, "is not usable")
	}
}
