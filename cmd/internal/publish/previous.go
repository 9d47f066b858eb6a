package publish

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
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
	"github.com/ardsign/ardsign/sign"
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
	if claims.Snapshot(m) == nil {
		return nil, problem.Refused.Errorf("%s has no snapshot, so nothing shows that it is your release", location).
			WithHint(ifFirst, option.Previous)
	}

	return m, checkPrevious(ctx, m, location, domain, o)
}

// checkPrevious refuses a manifest that has no snapshot of domain that verifies.
func checkPrevious(ctx context.Context, m *catalog.Manifest, location, domain string, o verify.Options) error {
	snapshot, isRemote := claims.Snapshot(m), strings.Contains(location, "://")
	// A release that has expired is still the last one. But whoever holds an
	// expired SVID's key can backdate, so a server's copy is judged as of now.
	if !isRemote || !identity.ProfileOf(snapshot.Signer).Certified() {
		o.Now = func() time.Time { return snapshot.IssuedAt }
	}
	verifier, err := verify.New(o)
	if err != nil {
		return err
	}
	verdict := verifier.Snapshot(ctx, m, verify.Source{Domain: domain})
	if verdict.Status == verify.Verified {
		return nil
	}
	kind := problem.Refused
	if verdict.Status == verify.Inconclusive {
		kind = problem.Unavailable
	}
	return kind.Errorf("%s is not a release of %s that verifies (%s): %s",
		location, domain, verdict.Reason, verdict.Message).
		WithHint("nothing is carried over from it; if its key was removed, sign a copy that you trust in place")
}

// Predecessors are what a manifest that is signed outside a project is about to replace.
type Predecessors struct {
	Domain string
	// Output is the content of the file that is written over, or nil.
	Output []byte
	// URL is where the manifest is deployed, if that is known. Verify reaches it, and judges what it serves.
	URL    string
	Verify verify.Options
}

// KeepWithdrawals returns m with the withdrawals of its predecessors, since none is lost by being left out.
func KeepWithdrawals(ctx context.Context, m *catalog.Manifest, p Predecessors) (*catalog.Manifest, []sign.Note, error) {
	var notes []sign.Note
	if output, err := catalog.Parse(p.Output); err == nil && output.Text() != m.Text() {
		m, notes, err = carryWithdrawals(m, output, p.Domain)
		if err != nil {
			return nil, nil, err
		}
	}
	deployed, doubts, err := p.fetchDeployed(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, address := range slices.Sorted(maps.Keys(deployed)) {
		carried, more, err := carryWithdrawals(m, deployed[address], p.Domain)
		if err != nil {
			return nil, nil, err
		}
		if len(claims.Withdrawals(carried)) == len(claims.Withdrawals(m)) {
			continue
		}
		if err := checkPrevious(ctx, deployed[address], address, p.Domain, p.Verify); err != nil {
			return nil, nil, problem.KindOf(err).
				Errorf("the deployed manifest has withdrawals that this one lacks, but %w", err).
				WithHint("record those that are yours with ardsign withdraw, and sign with %s", option.Offline)
		}
		m = carried
		notes = append(append(notes, more...), sign.Note{Message: "kept the withdrawals of " + address})
	}
	return m, append(notes, doubts...), nil
}

// urls returns where the manifest may be deployed. The two well-known names are one manifest, and the default.
func (p Predecessors) urls() []string {
	site := &Project{Domain: p.Domain}
	wellKnownURLs := []string{site.wellKnownURL(manifestName), site.wellKnownURL(catalogName)}
	if p.URL == "" || slices.Contains(wellKnownURLs, p.URL) {
		return wellKnownURLs
	}
	return []string{p.URL}
}

// fetchDeployed returns the signed manifests that are deployed, by URL. It refuses to do
// without them if the domain has a server, and that neither gives one nor says that there is none.
func (p Predecessors) fetchDeployed(ctx context.Context) (map[string]*catalog.Manifest, []sign.Note, error) {
	deployed := map[string]*catalog.Manifest{}
	var failure error
	hasAnswered := false
	for _, address := range p.urls() {
		request := fetch.Request{URL: address, Limit: limit.Manifest, RefuseHTML: true}
		data, _, err := fetch.Get(ctx, p.Verify.HTTPClient, request)
		if err != nil && !isAbsent(err) {
			failure = cmp.Or(failure, err)
		}
		m, err := catalog.Parse(data)
		hasAnswered = hasAnswered || err == nil
		if err == nil && claims.Snapshot(m) != nil {
			deployed[address] = m
		}
	}

	const doubt = "the deployed manifest may have withdrawals to keep, and cannot be read"
	switch {
	case failure == nil || hasAnswered:
		return deployed, nil, nil
	case isNoServer(failure):
		return nil, []sign.Note{{Warning: true, Message: fmt.Sprintf("%s: %v", doubt, failure)}}, nil
	}
	return nil, nil, problem.Unavailable.Errorf("%s: %w", doubt, failure).
		WithHint("try again, or name the last release with %s; if nothing is deployed yet, sign with %s",
			option.Previous, option.Offline)
}

// isAbsent reports whether err says that nothing is deployed at a URL, or that the user does not want it asked.
func isAbsent(err error) bool {
	return fetch.IsNotFound(err) || errors.Is(err, fetch.ErrNotMapped) || fetch.IsNoSuchHost(err)
}

// isNoServer reports whether a request reached no web server of the domain, as before a first deployment.
func isNoServer(err error) bool {
	dial, isNetwork := errors.AsType[*net.OpError](err)
	_, isUncertified := errors.AsType[*tls.CertificateVerificationError](err)
	isRefusedHere := errors.Is(err, problem.ErrRefused)
	return isUncertified || isRefusedHere || isNetwork && dial.Op != "read" && dial.Op != "write"
}

func carryWithdrawals(m, previous *catalog.Manifest, domain string) (*catalog.Manifest, []sign.Note, error) {
	extensions := jsondoc.Absent.Set(claims.WithdrawnExtension, claims.RootExtension(previous, claims.WithdrawnExtension))
	root := jsondoc.Absent.
		Set("entries", "[]").
		Set("extensions", extensions).
		Set("signature", jsondoc.Of(previous).Get("signature"))
	withdrawals, err := catalog.Parse([]byte(root))
	if err != nil || len(claims.Withdrawals(previous)) == 0 {
		return m, nil, err
	}
	return carryOver(m, withdrawals, domain)
}

func carryOver(m, previous *catalog.Manifest, domain string) (*catalog.Manifest, []sign.Note, error) {
	result, err := sign.CarryOver(m, previous, domain)
	if err != nil {
		return nil, nil, err
	}
	m, err = catalog.Parse(result.Text)
	return m, result.Notes, err
}
