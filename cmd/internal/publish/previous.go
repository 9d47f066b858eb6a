package publish

import (
	"context"
	"errors"
	"fmt"
	"net"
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
	// URL is where the manifest is deployed, or "". Verify reaches it, and judges what it serves.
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
	if p.URL == "" {
		return m, notes, nil
	}

	request := fetch.Request{URL: p.URL, Limit: limit.Manifest, RefuseHTML: true}
	data, _, err := fetch.Get(ctx, p.Verify.HTTPClient, request)
	if err != nil {
		more, err := withoutDeployed(m, err)
		return m, append(notes, more...), err
	}
	deployed, err := catalog.Parse(data)
	if err != nil || claims.Snapshot(deployed) == nil || len(claims.Withdrawals(deployed)) == 0 {
		return m, notes, nil //nolint:nilerr // no consumer takes a withdrawal from such a file
	}
	carried, more, err := carryWithdrawals(m, deployed, p.Domain)
	if err != nil || len(claims.Withdrawals(carried)) == len(claims.Withdrawals(m)) {
		return m, notes, err
	}
	if err := checkPrevious(ctx, deployed, p.URL, p.Domain, p.Verify); err != nil {
		return nil, nil, problem.KindOf(err).Errorf("the deployed manifest has withdrawals that this one lacks, but %w", err).
			WithHint("record those that are yours with ardsign withdraw, and sign with %s", option.Offline)
	}
	more = append(more, sign.Note{Message: "kept the withdrawals of " + p.URL})
	return carried, append(notes, more...), nil
}

// withoutDeployed decides whether m may be signed though the deployed manifest cannot be read.
func withoutDeployed(m *catalog.Manifest, cause error) ([]sign.Note, error) {
	if fetch.IsNotFound(cause) || errors.Is(cause, fetch.ErrNotMapped) || isUnknownHost(cause) {
		return nil, nil
	}
	const doubt = "the deployed manifest may have withdrawals to keep, and cannot be read"
	// A manifest that was signed in place has its own, and a site that gives no answer may not exist yet.
	wasSigned := claims.ManifestURL(m) != "" && m.Host() != ""
	if wasSigned || fetch.StatusOf(cause) == 0 {
		return []sign.Note{{Warning: true, Message: fmt.Sprintf("%s: %v", doubt, cause)}}, nil
	}
	return nil, problem.Unavailable.Errorf("%s: %w", doubt, cause).
		WithHint("try again, or name the last release with %s; if nothing is deployed yet, sign with %s",
			option.Previous, option.Offline)
}

// isUnknownHost reports whether err is the DNS's word that a domain does not exist.
func isUnknownHost(err error) bool {
	lookup, ok := errors.AsType[*net.DNSError](err)
	return ok && lookup.IsNotFound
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
	result, err := sign.CarryOver(m, withdrawals, domain)
	if err != nil {
		return nil, nil, err
	}
	m, err = catalog.Parse(result.Text)
	return m, result.Notes, err
}
