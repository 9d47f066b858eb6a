package publish

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/verify"
)

// ReadPrevious returns the last release of domain from a file or an https URL.
// Its claims are about to be signed again, so it must have the domain's own
// snapshot: else whoever can change the live site could have anything signed.
func ReadPrevious(ctx context.Context, location, domain string, o verify.Options) (*catalog.Manifest, error) {
	isRemote := strings.Contains(location, "://")
	var data []byte
	var err error
	if isRemote {
		data, _, err = fetch.Get(ctx, o.HTTPClient, fetch.Request{URL: location, Limit: limit.Manifest, Retry: true})
	} else {
		data, err = limit.Manifest.ReadFile(location)
	}
	const ifFirst = "if there is no signed release yet, leave out %s"
	if err != nil {
		return nil, problem.KindOf(err).Errorf("the previous release cannot be read: %w", err).
			WithHint(ifFirst, option.Previous)
	}
	m, err := catalog.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	snapshot := claims.Snapshot(m)
	if snapshot == nil {
		return nil, problem.Refused.Errorf("%s has no snapshot, so nothing shows that it is your release", location).
			WithHint(ifFirst, option.Previous)
	}

	// A release that has expired is still the last one. But whoever holds an
	// expired SVID's key can backdate, so a server's copy is judged as of now.
	if !isRemote || !identity.ProfileOf(snapshot.Signer).Certified() {
		o.Now = func() time.Time { return snapshot.IssuedAt }
	}
	verifier, err := verify.New(o)
	if err != nil {
		return nil, err
	}
	verdict := verifier.Snapshot(ctx, m, verify.Source{Domain: domain})
	if verdict.Status == verify.Verified {
		return m, nil
	}
	kind := problem.Refused
	if verdict.Status == verify.Inconclusive {
		kind = problem.Unavailable
	}
	return nil, kind.Errorf("%s is not a release of %s that verifies (%s): %s",
		location, domain, verdict.Reason, verdict.Message).
		WithHint("nothing is carried over from it; if its key was removed, sign a copy that you trust in place")
}

func lastSigned(m *catalog.Manifest) time.Time { return claims.LastSigned(jsondoc.Of(m)) }
