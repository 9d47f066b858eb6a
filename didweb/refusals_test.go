package didweb_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestARedirectToAnotherSiteIsExplained(t *testing.T) {
	server := testpub.NewServer(t)
	server.Handle(docURL, http.RedirectHandler("https://cdn.example/did.json", http.StatusFound).ServeHTTP)
	_, err := (&didweb.Resolver{HTTPClient: server.Client()}).Resolve(t.Context(), did)
	testpub.WantError(t, err, "with no redirect to another host")
}

func TestAMappedDocumentThatIsUnreadableIsNoOutage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "did.json")
	testpub.WantError(t, os.WriteFile(path, []byte("{"), 0o600), "")
	m, err := fetch.NewMap(docURL, path)
	testpub.WantError(t, err, "")
	client := fetch.NewClient(fetch.Config{Maps: []fetch.Map{m}, Offline: true})
	_, err = (&didweb.Resolver{HTTPClient: client}).Resolve(t.Context(), did)
	if err == nil || problem.KindOf(err) != problem.BadInput {
		t.Errorf("got %v", err)
	}
}
