package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/log/ledger"
	"github.com/ardsign/ardsign/internal/log/logkey"
)

func (c *service) check() error {
	switch {
	case c.origin != "" && !c.init:
		return problem.BadInput.Errorf("--origin names a new log, so it needs --init")
	case c.api.ClientRate == 0 || c.api.HostRate == 0 || c.api.MaxBody == 0:
		return problem.BadInput.Errorf("a limit of 0 would refuse everything").
			WithHint("to take no releases, leave out --accept")
	}
	return c.api.Check()
}

func (c *service) backend(ctx context.Context) (b ledger.Backend, release func(), err error) {
	if c.s3.bucket == "" {
		b, err = ledger.Folder(c.dir)
		return b, func() {}, err
	}
	s, err := openS3(ctx, c.s3)
	if err != nil {
		return nil, nil, err
	}
	return s, s.close, nil
}

// open opens the log, and first starts it if --init allows.
func (c *service) open(ctx context.Context, b ledger.Backend, stdout io.Writer) (*ledger.Log, *logkey.Key, error) {
	env, err := c.net.Open()
	if err != nil {
		return nil, nil, err
	}
	key, err := c.key(ctx, b, stdout)
	if err != nil {
		return nil, nil, err
	}
	log, err := ledger.Open(ctx, b, ledger.Options{Key: key, Witnesses: env.Log, Verify: env.Verify})
	if errors.Is(err, ledger.ErrNoLog) {
		// A volume that failed to mount looks the same, and a second start would be a fork.
		err = problem.BadInput.Errorf("%w", err).WithHint("if this log was never started, run ardlog once with --init")
	}
	return log, key, err
}

func (c *service) key(ctx context.Context, b ledger.Backend, stdout io.Writer) (*logkey.Key, error) {
	origin := c.origin
	key, err := logkey.Read(c.keyRef, c.dir)
	switch {
	case !c.init && errors.Is(err, fs.ErrNotExist):
		return nil, problem.BadInput.Errorf("%w", err).
			WithHint("give the log's own --log-key or, to start a new log, add --init and --origin")
	case !c.init:
		return key, err
	case err != nil && origin == "":
		return nil, problem.BadInput.Errorf("%w", err).WithHint("to have a key made, name the log with --origin")
	case origin == "":
		origin = key.Name()
	}
	hadKey := err == nil
	return logkey.ForNewLog(c.keyRef, origin, c.dir, func(key *logkey.Key) error {
		err := ledger.Init(ctx, b, key)
		if err == nil {
			fmt.Fprintln(stdout, key.VKey)
		} else if hadKey && errors.Is(err, ledger.ErrExists) {
			c.api.Logger.WarnContext(ctx,
				"the log is started, so remove --init: on storage that failed to mount it would start a fork")
			return nil
		}
		return err
	})
}
