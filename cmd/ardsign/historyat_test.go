package main

import (
	"context"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/internal/log/ledger"
)

func init() { scriptCommands["backdate"] = scriptBackdate }

// backdate MANIFEST FLAG... appends to the folder log, under log.key, as of --at. The
// command dates a leaf only by the real clock. The paths in the flags must be absolute.
func scriptBackdate(ts *testscript.TestScript, _ bool, args []string) {
	ctx := context.Background()
	var flags netflags.Flags
	set := pflag.NewFlagSet("backdate", pflag.ContinueOnError)
	flags.Register(set, netflags.Signers|netflags.Log|netflags.At)
	ts.Check(set.Parse(append(args[1:], "--offline")))
	env, err := flags.Open()
	ts.Check(err)
	key, err := readLogKey(ts.MkAbs("log"), ts.MkAbs("log.key"))
	ts.Check(err)
	folder, err := ledger.Folder(ts.MkAbs("log"))
	ts.Check(err)
	log, err := ledger.Open(ctx, folder, ledger.Options{Key: key, Verify: env.Verify})
	ts.Check(err)
	defer func() { ts.Check(log.Close()) }()
	m, err := catalog.Parse([]byte(ts.ReadFile(args[0])))
	ts.Check(err)
	artifacts, _ := evidence.LocalArtifacts(ctx, env.Client, m)
	_, err = log.Append(ctx, ledger.Submission{Manifest: m, Artifacts: artifacts})
	ts.Check(err)
}
