package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/ardsign/ardsign/internal/log/logapi"
)

// stopTimeout is how long requests under way may take to finish.
const stopTimeout = 25 * time.Second

// serve runs the service until ctx ends.
func (c *service) serve(ctx context.Context, stdout io.Writer) error {
	if err := c.check(); err != nil {
		return err
	}
	listener, err := c.listener(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()
	backend, release, err := c.backend(ctx)
	if err != nil {
		return err
	}
	defer release()
	log, key, err := c.open(ctx, backend, stdout)
	if err != nil {
		return err
	}
	defer log.Close()
	api, err := logapi.NewHandler(log, c.api)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:           withMetrics(api, log),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      3 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(c.api.Logger.Handler(), slog.LevelWarn),
	}
	if len(c.api.Accept) == 0 {
		c.api.Logger.Warn("no release will be taken without --accept")
	}
	c.api.Logger.Info("listening",
		"addr", listener.Addr().String(), "storage", backend.String(), "vkey", key.VKey, "accept", c.api.Accept)
	return c.serveUntilDone(ctx, server, listener)
}

func (c *service) listener(ctx context.Context) (net.Listener, error) {
	var certificates []tls.Certificate
	if c.tlsCert != "" {
		certificate, err := tls.LoadX509KeyPair(c.tlsCert, c.tlsKey)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		certificates = append(certificates, certificate)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.listen)
	if err != nil || certificates == nil {
		return listener, err
	}
	return tls.NewListener(listener, &tls.Config{Certificates: certificates, MinVersion: tls.VersionTLS12}), nil
}

func (c *service) serveUntilDone(ctx context.Context, server *http.Server, listener net.Listener) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	c.api.Logger.Info("stopping")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		c.api.Logger.Warn("some requests were cut off", "error", err.Error())
		return server.Close()
	}
	return nil
}
