package main

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/ardsign/ardsign/cmd/internal/gateway"
)

// serve runs the service until ctx ends.
func (s *service) serve(ctx context.Context, sources []string) error {
	edits := s.trust.WatchEdits(s.gateway.Refresh)
	opts, err := s.options(ctx, sources)
	if err != nil {
		return err
	}
	opts.Gate, err = s.trust.Options(ctx, &s.net, func(message string) { opts.Logger.Warn(message) })
	if err != nil {
		return err
	}
	if err := s.addCallers(&opts); err != nil {
		return err
	}
	g, err := gateway.New(ctx, opts)
	if err != nil {
		return err
	}
	reload := func() { g.Reload(edits.Read) }
	if edits.HasNews() {
		reload()
	}

	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	ctx, stop := context.WithCancel(ctx)
	var reloader sync.WaitGroup
	reloader.Go(func() { edits.Follow(ctx, hangups, reload) })
	defer reloader.Wait()
	defer stop()
	return g.Serve(ctx)
}
