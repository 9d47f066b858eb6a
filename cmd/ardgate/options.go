package main

import (
	"context"
	"crypto/tls"
	"fmt"

	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/source"
	"github.com/ardsign/ardsign/cmd/internal/gateway"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// options reads the flags, but for those of trust and the network.
func (s *service) options(ctx context.Context, sources []string) (gateway.Options, error) {
	opts := s.gateway
	switch {
	case len(sources) == 0 && len(opts.Upstreams) == 0:
		return opts, problem.BadInput.Errorf("there is nothing to serve").
			WithHint("name a SOURCE such as acme.example, or a registry with --upstream")
	case opts.Refresh == 0:
		return opts, problem.BadInput.Errorf("--refresh must be more than zero")
	case opts.MaxConnections < 1 || opts.MaxRequests < 1:
		return opts, problem.BadInput.Errorf("--max-connections and --max-requests must be at least 1")
	}

	var err error
	opts.Credentials, err = readCredentials(s.credentials, s.lookupEnv)
	if err != nil {
		return opts, err
	}
	opts.TLS, err = s.tlsConfig()
	if err != nil {
		return opts, err
	}
	for _, arg := range sources {
		src, err := source.Read(ctx, arg, nil)
		if err != nil {
			return opts, err
		}
		opts.Sources = append(opts.Sources, src)
	}
	return opts, nil
}

// tlsConfig returns nil for plain HTTP.
func (s *service) tlsConfig() (*tls.Config, error) {
	if s.tlsCert == "" {
		return nil, nil
	}
	chain, err := netflags.ReadLines(s.tlsCert, limit.Bundle)
	if err != nil {
		return nil, err
	}
	key, err := netflags.ReadLines(s.tlsKey, limit.Key)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, nil
}
