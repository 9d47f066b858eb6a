//go:build !windows

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ardsign/ardsign/internal/logkey"
	"github.com/ardsign/ardsign/internal/testledger"
	"github.com/ardsign/ardsign/internal/testpub"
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

// BenchmarkLogAppend compares whole processes on one folder: log append of a
// release of ten entries, and a program that only has Tessera add a leaf.
func BenchmarkLogAppend(b *testing.B) {
	bin := b.TempDir()
	build := exec.CommandContext(b.Context(), "go", "build", "-o", bin, ".", "../../internal/testledger/bareappend")
	build.Env = append(os.Environ(), "CGO_ENABLED=0") // as it is released
	if output, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	for _, size := range []int{100_000, 1_000_000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) { benchmarkLogAppend(b, bin, size) })
	}
}

func benchmarkLogAppend(b *testing.B, bin string, size int) {
	b.Chdir(b.TempDir())
	key, err := logkey.ForNewLog("log.key", testledger.Origin, "log", func(key *logkey.Key) error { return store.Init(b.Context(), "log", key.Private()) })
	testledger.Must(b, err)
	testledger.Grow(b, "log", key, size)
	signer := testpub.NewSigner(b, testledger.Host)
	testledger.Must(b, errors.Join(os.Mkdir(".well-known", 0o755), os.WriteFile(".well-known/did.json", []byte(signer.Document()), 0o600)))
	run := func(program string, args ...string) float64 {
		time.Sleep(150 * time.Millisecond) // or it would wait for the checkpoint interval
		start := time.Now()
		if output, err := exec.CommandContext(b.Context(), filepath.Join(bin, program), args...).CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, output)
		}
		return time.Since(start).Seconds() * 1000
	}
	release := func(n int) float64 {
		m, artifacts := testledger.Release(b, signer, n, 10)
		testledger.Must(b, os.WriteFile(".well-known/ard.json", []byte(m.Text()), 0o600))
		for i, artifact := range artifacts {
			testledger.Must(b, os.WriteFile(fmt.Sprint(i, ".json"), artifact, 0o600))
		}
		return run("ardsign", "log", "append", ".well-known/ard.json", "--log", "log", "--log-key", "log.key", "--offline")
	}
	indexing := release(0)
	var ours, bare, oursIdle, bareIdle []float64
	for b.Loop() {
		ours, bare = append(ours, release(1+len(ours))), append(bare, run("bareappend", "log", "log.key", strings.Repeat("x", 350)))
		oursIdle, bareIdle = append(oursIdle, run("ardsign", "version")), append(bareIdle, run("bareappend"))
	}
	median := func(ms []float64) float64 { return slices.Sorted(slices.Values(ms))[len(ms)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "ms")
	b.ReportMetric(median(bare), "bare-ms")
	b.ReportMetric(median(ours)/median(bare), "times-bare")
	b.ReportMetric(median(oursIdle), "startup-ms")
	b.ReportMetric((median(ours)-median(oursIdle))/(median(bare)-median(bareIdle)), "times-bare-less-startup")
	b.ReportMetric(indexing, "ms-without-index")
}
