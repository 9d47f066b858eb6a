package main

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/cli/netflags"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/judge"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/internal/log/logapi"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/store"
)

// A logAppend is one run of log append.
type logAppend struct {
	*app
	location, keyRef string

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
	a.addCommonFlags(cmd)
	require(cmd, "log")
	return cmd
}

func (r *logAppend) run(ctx context.Context, path string) error {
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
	proofPath := path + judge.ProofSuffix
	if !r.alreadyProves(proofPath, receipt) {
		if err := atomicfile.Write(proofPath, receipt.Proof); err != nil {
			return problem.BadInput.Errorf("%w", err).WithHint("the release is logged; once the file can be written, run this again for its proof")
		}
	}
	return r.print(path, proofPath, receipt)
}

func (r *logAppend) read(ctx context.Context, path string) (err error) {
	if r.net.At != "" {
		r.notef("--at is ignored: a log dates its leaves by its own clock")
	}
	if r.manifest, err = readManifest(path); err != nil {
		return err
	}
	site, err := findSite(path)
	if err != nil {
		return err
	}
	maps, err := site.maps(identity.Domain(r.manifest.Host()))
	if err != nil {
		return err
	}
	if r.env, err = r.net.Open(maps...); err != nil {
		return err
	}
	var stale []string
	r.artifacts, stale = evidence.LocalArtifacts(ctx, r.env.Client, r.manifest)
	for _, url := range stale {
		r.warnf("the file for %s is not the one that was signed, so the log will not keep it", url)
	}
	return nil
}

func (r *logAppend) toFolder(ctx context.Context) (receipt store.Receipt, err error) {
	key, err := readLogKey(r.location, r.keyRef)
	if err != nil {
		return receipt, err
	}
	if r.policy, err = cmp.Or(r.env.Log, new(tlog.Policy)).WithLog(key.VKey); err != nil {
		return receipt, err
	}
	if r.net.LogVKey != "" && r.trustsAnotherLog(ctx) {
		return receipt, problem.BadInput.Errorf("--log-vkey is not the public key of %s", r.keyRef).WithHint("that is %s", key.VKey)
	}
	log, err := r.openLog(ctx, r.location, key, r.env)
	if err != nil {
		return receipt, err
	}
	defer log.Close()
	return log.Append(ctx, r.manifest, r.artifacts)
}

// trustsAnotherLog reports whether the flags refuse a checkpoint that the log's own key accepts.
func (r *logAppend) trustsAnotherLog(ctx context.Context) bool {
	c, err := tlog.Open(r.location, nil).Checkpoint(ctx, r.policy)
	if err != nil {
		return false
	}
	_, err = r.env.Log.Open(c.Signed)
	return err != nil
}

func (r *logAppend) toService(ctx context.Context) (store.Receipt, error) {
	if r.policy = r.env.Log; r.policy == nil {
		return store.Receipt{}, problem.BadInput.Errorf("the proof from %s cannot be checked without the log's public key", r.location).
			WithHint("name it with --log-vkey or --log-policy")
	}
	if r.keyRef != "" {
		r.notef("--log-key is ignored: a remote log has its own")
	}
	client := logapi.Client{URL: r.location, Policy: r.policy, HTTPClient: r.env.Client, Note: func(message string) { r.notef("%s", message) }}
	receipt, err := client.Append(ctx, r.manifest, r.artifacts)
	return store.Receipt(receipt), err
}

// alreadyProves reports whether a file proves the same leaf. It is then kept,
// since its cosignatures are the earlier, and may be what vouches for an SVID.
func (r *logAppend) alreadyProves(path string, receipt store.Receipt) bool {
	proof, err := limit.Proof.ReadFile(path)
	if err != nil {
		return false
	}
	old, err := r.policy.VerifyProof(proof, r.manifest)
	return err == nil && old.Origin == receipt.Origin && old.Index == receipt.Index && old.Leaf.Time.Equal(receipt.Leaf.Time)
}

func (r *logAppend) print(path, proofPath string, receipt store.Receipt) error {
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
		}{receipt.Origin, receipt.Index, receipt.Leaf.Time, receipt.Leaf.Manifest, proofPath, receipt.Added, receipt.Superseded})
	}
	verb := "is already logged"
	if receipt.Added {
		verb = "is logged"
	}
	r.printf("%s %s in %s at index %d", path, verb, receipt.Origin, receipt.Index)
	r.printf("publish its proof beside it: %s", proofPath)
	return nil
}
