//go:build !windows

package main

import (
	"context"
	"os"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/tlog/store"
	"github.com/ardsign/ardsign/verify"
)

func init() {
	scriptCommands["servelog"] = scriptServeLog
	scriptCommands["witnesspolicy"] = scriptWitnessPolicy
}

// servelog DIR KEYFILE DOMAIN... serves a log as https://log.acme.example/ to a
// command given $CONNECT $CA, and takes the releases of the domains.
func scriptServeLog(ts *testscript.TestScript, _ bool, args []string) {
	server := scriptServer(ts)
	log, err := store.Open(context.Background(), ts.MkAbs(args[0]), store.Options{Key: ts.ReadFile(args[1]), Verify: verify.Options{HTTPClient: server.Client()}})
	ts.Check(err)
	ts.Defer(func() { ts.Check(log.Close()) })
	handler, err := log.Handler(store.HandlerOptions{Accept: args[2:]})
	ts.Check(err)
	server.Handle("https://"+testledger.Origin+"/*", handler.ServeHTTP)
}

// witnesspolicy FILE starts a witness, and writes a policy that demands it.
func scriptWitnessPolicy(ts *testscript.TestScript, _ bool, args []string) {
	witness, stop, err := testledger.StartWitness("w1")
	ts.Check(err)
	ts.Defer(stop)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(witness.Line+"quorum w1\n"), 0o600))
}
