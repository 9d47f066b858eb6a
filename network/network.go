// Package network gives a Go program the network that the ardsign command has.
//
// A manifest names URLs that nobody has vouched for. The client from [NewClient]
// refuses to dial a private, loopback, link-local or metadata address on its
// behalf, unless [Options] allow it. Give it to any HTTPClient field of this
// module, where nil stands for the client of the zero Options.
//
// [ErrRefused] and [ErrUnavailable] tell an answer from an outage, for the errors
// of this client and of packages gate, didweb and tlog.
package network

import (
	"context"
	"crypto/x509"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// Test for these with [errors.Is], and for ErrRefused first: a check that fails
// for want of something matches both. An error that matches neither means input
// that cannot be read, or wrong options.
var (
	// ErrRefused means that the answer is no, and that asking again will not
	// change it: a check failed, or a request broke a rule and was not sent.
	ErrRefused = problem.ErrRefused
	// ErrUnavailable means an outage: something needed could not be had. It says
	// nothing against a publisher, and is never a reason to allow anything.
	ErrUnavailable = problem.ErrUnavailable
)

// Options describe the network. The zero value is the public Internet, through
// the proxy in HTTPS_PROXY if there is one.
type Options struct {
	// Offline makes no request. What Maps lack is unavailable.
	Offline bool
	// Maps read an https URL from a file, or all below it from a folder. The
	// longest URL that fits is used.
	Maps map[string]string
	// RootCAs replace the system's TLS roots. To add to those, start from
	// [x509.SystemCertPool].
	RootCAs *x509.CertPool
	// AllowPrivate lists the hosts, addresses and CIDR ranges that may be dialled
	// though they are private. "*" allows all.
	AllowPrivate []string
	// ConnectTo dials an ADDR:PORT, which may be private, in place of a HOST, a
	// HOST:PORT or "*". TLS still checks the name in the URL.
	ConnectTo map[string]string
	// Timeout is how long a request by this module may go without progress. Zero
	// is 15 seconds. Your own requests, which may be streams, end with their context.
	Timeout time.Duration
}

// NewClient returns a guarded client. It is safe for concurrent use.
func NewClient(opts Options) (*http.Client, error) {
	config := fetch.Config{
		Offline:      opts.Offline,
		RootCAs:      opts.RootCAs,
		AllowPrivate: opts.AllowPrivate,
		ConnectTo:    opts.ConnectTo,
		Timeout:      opts.Timeout,
	}
	for _, url := range slices.Sorted(maps.Keys(opts.Maps)) {
		m, err := fetch.NewMap(url, opts.Maps[url])
		if err != nil {
			return nil, problem.BadInput.Errorf("%s: %w", option.Maps, err)
		}
		config.Maps = append(config.Maps, m)
	}
	if err := config.Check(); err != nil {
		return nil, err
	}
	return fetch.NewClient(config), nil
}

// WithBudget returns a context for one run of several calls to this module.
// Their requests, bytes and memory are bounded together, and each URL is fetched
// once, so that they all see the same keys. Each call of a gate is such a run
// by itself.
//
// An answer lasts as long as the context is in use, so make a new one for each
// round of work. Under an old one, a key that has been removed still verifies.
func WithBudget(ctx context.Context) context.Context {
	ctx, _ = fetch.Begin(ctx)
	return ctx
}
