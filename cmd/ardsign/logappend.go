package main

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/internal/log/ledger"
	"github.com/ardsign/ardsign/internal/log/logapi"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/tlog"
)

// A logAppend is one run of log append.
type logAppend struct {
	*app
	location, keyRef string

	key       func() (*logkey.Key, error)
	env       *netflags.Env
	manifest  *catalog.Manifest
	artifacts [][]byte
	// policy is what the proof has been verified under.
	policy *tlog.Policy
}

func logAppendCommand(a *app) *cobra.Command {
	r := &logAppend{app: a}
	cmd := &cobra.Command{
		Use:   "append MANIFEST --log DIR|URL",
		Short: "Log a signed manifest, and write its proof",
		Long: `Log a signed manifest as a release, and write MANIFEST.tlog-proof to publish
beside it. A release that is logged already keeps its place.

A folder needs --log-key. An ardlog needs --log-vkey or --log-policy, to check
the proof that it answers with, and reads the DID document from its domain.`,
		Example: `  ardsign log append site/.well-known/ard.json --log log --log-key log.key
  ardsign log append site/.well-known/ard.json --log https://log.acme.example --log-vkey log.vkey`,
		Args: exactArgs("MANIFEST"),
		RunE: func(cmd *cobra.Command, args []string) error { return r.run(cmd.Context(), args[0]) },
	}
	cmd.Flags().StringVar(&r.location, "log", "", "the log's folder, or the address of an ardlog: `DIR|URL`")
	cmd.Flags().StringVar(&r.keyRef, "log-key", "", logKeyUsage)
	a.addJSONFlag(cmd)
	a.net.Register(cmd.Flags(), netflags.Signers|netflags.Log)
	help.Essential(cmd, "log", "log-key", "log-vkey", "log-policy", "offline", "json")
	require(cmd, "log")
	return cmd
}

func (r *logAppend) run(ctx context.Context, path string) error {
	// The first use of Ed25519 takes as long as reading the manifest, so they overlap.
	r.key = sync.OnceValues(func() (*logkey.Key, error) { return readLogKey(r.location, r.keyRef) })
	go r.key() //nolint:errcheck // toFolder has the result
	if err := r.read(ctx, path); err != nil {
		return err
	}
	send := r.toFolder
	if isRemoteLog(r.location) {
		send = r.toService
	}
	receipt, err := send(ctx)
	if err != nil {
		return err
	}
	proofPath := path + claims.ProofSuffix
	if err := r.writeProof(proofPath, receipt); err != nil {
		return err
	}
	return r.print(path, proofPath, receipt)
}

func (r *logAppend) read(ctx context.Context, path string) (err error) {
	r.manifest, err = readManifest(path)
	if err != nil {
		return err
	}
	site, err := findSite(path)
	if err != nil {
		return err
	}
	r.env, err = r.openSite(site, identity.Domain(r.manifest.Host()))
	if err != nil {
		return err
	}
	var stale []string
	r.artifacts, stale = evidence.LocalArtifacts(ctx, r.env.Client, r.manifest)
	for _, url := range stale {
		r.warnf("the file for %s is not the one that was signed, so the log will not keep it", url)
	}
	return nil
}

func (r *logAppend) toFolder(ctx context.Context) (ledger.Receipt, error) {
	key, err := r.key()
	if err != nil {
		return ledger.Receipt{}, err
	}
	r.policy, err = cmp.Or(r.env.Log, new(tlog.Policy)).WithLog(key.VKey)
	if err != nil {
		return ledger.Receipt{}, err
	}
	log, err := r.openLog(ctx, r.location, key, r.env)
	if err != nil {
		return ledger.Receipt{}, err
	}
	defer log.Close()
	return log.Append(ctx, ledger.Submission{Manifest: r.manifest, Artifacts: r.artifacts})
}

func (r *logAppend) toService(ctx context.Context) (ledger.Receipt, error) {
	r.policy = r.env.Log
	if r.policy == nil {
		return ledger.Receipt{}, problem.BadInput.
			Errorf("the proof from %s cannot be checked without the log's public key", r.location).
			WithHint("name it with --log-vkey or --log-policy")
	}
	if r.keyRef != "" {
		r.notef("--log-key is ignored: a remote log has its own")
	}
	note := func(message string) { r.notef("%s", message) }
	client := logapi.Client{URL: r.location, Policy: r.policy, HTTPClient: r.env.Client, Note: note}
	return client.Append(ctx, r.manifest, r.artifacts)
}

// isProven reports whether the file at path proves the leaf of the receipt.
func (r *logAppend) isProven(path string, receipt ledger.Receipt) bool {
	data, err := limit.Proof.ReadFile(path)
	if err != nil {
		return false
	}
	old, err := r.policy.VerifyProof(data, r.manifest)
	return err == nil && old.Origin == receipt.Origin && old.Index == receipt.Index &&
		old.Leaf.Time.Equal(receipt.Leaf.Time)
}

// writeProof keeps an earlier proof of the same leaf, since its earlier
// cosignatures may be what vouches for an SVID that has expired.
func (r *logAppend) writeProof(path string, receipt ledger.Receipt) error {
	if r.isProven(path, receipt) {
		return nil
	}
	if err := atomicfile.Write(path, receipt.Proof); err != nil {
		return problem.BadInput.Errorf("%w", err).
			WithHint("the release is logged; once the file can be written, run this again for its proof")
	}
	return nil
}

func (r *logAppend) print(path, proofPath string, receipt ledger.Receipt) error {
	if receipt.Superseded {
		r.warnf("a newer release of %s is logged, so monitors will call this one superseded", receipt.Leaf.Host)
		r.say("hint", "to roll back, run ardsign sign --force and log that")
	}
	if r.json {
		return r.printJSON(struct {
			Origin     string         `json:"origin"`
			Index      uint64         `json:"index"`
			Time       time.Time      `json:"time"`
			Manifest   catalog.Digest `json:"manifest"`
			Proof      string         `json:"proof"`
			Added      bool           `json:"added"`
			Superseded bool           `json:"superseded"`
		}{
			receipt.Origin, receipt.Index, receipt.Leaf.Time, receipt.Leaf.Manifest,
			proofPath, receipt.Added, receipt.Superseded,
		})
	}
	verb := "is already logged"
	if receipt.Added {
		verb = "is logged"
	}
	r.printf("%s %s in %s at index %d", path, verb, receipt.Origin, receipt.Index)
	r.printf("publish its proof beside it: %s", proofPath)
	return nil
}
