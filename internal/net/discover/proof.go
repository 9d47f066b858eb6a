package discover

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// Proof fetches the log proof that is published beside a manifest, and says where it
// last looked. It goes on to the manifest's next URL only if there is no such file.
// refuseHTML is as in [fetch.Request].
func Proof(
	ctx context.Context, client *http.Client, manifestURLs []string, refuseHTML bool,
) (proof []byte, at string, err error) {
	for _, manifestURL := range manifestURLs {
		at, err = proofURL(manifestURL)
		if err != nil {
			return nil, "", err
		}
		proof, _, err = fetch.Get(ctx, client, fetch.Request{URL: at, Limit: limit.Proof, RefuseHTML: refuseHTML})
		if !fetch.IsNotFound(err) {
			break
		}
	}
	return proof, at, err
}

func proofURL(manifestURL string) (string, error) {
	u, err := url.Parse(manifestURL)
	if err != nil {
		return "", err
	}
	return u.Scheme + "://" + u.Host + "/" + strings.TrimPrefix(u.EscapedPath(), "/") + claims.ProofSuffix, nil
}
