package main

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/log/ledger"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/tlog/store"
)

const logKeyUsage = "the log's private key: a `FILE` outside its folder, or env://NAME"

// Whatever of Tessera's own reports matters reaches the user as an error.
func init() { klog.SetSlogLogger(slog.New(slog.DiscardHandler)) }

func logCommand(a *app) *cobra.Command {
	const example = `  ardsign log init log --origin log.acme.example --log-key log.key > log.vkey
  ardsign log append site/.well-known/ard.json --log log --log-key log.key
  ardsign log check --log log --log-vkey log.vkey`
	return parentCommand("log", "Keep a transparency log", example,
		logInitCommand(a), logAppendCommand(a), logCheckCommand(a), logVKeyCommand(a), logRepairCommand(a))
}

func logInitCommand(a *app) *cobra.Command {
	var origin, keyRef string
	cmd := &cobra.Command{
		Use:   "init DIR --origin NAME --log-key FILE",
		Short: "Start an empty log in a folder",
		Long: `Start an empty log in a folder, and print its public key (vkey) for verifiers.

The private key is made if FILE does not exist: never in a site, and git is told
to ignore it. Keep the whole folder, .state included; any static host can serve it.`,
		Example: "  ardsign log init log --origin log.acme.example --log-key log.key > log.vkey",
		Args:    exactArgs("DIR"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkLogFolder(args[0]); err != nil {
				return err
			}
			_, keyErr := logkey.Read(keyRef, args[0])
			if errors.Is(keyErr, fs.ErrNotExist) {
				if err := a.prepareKeyFile(keyRef); err != nil {
					return err
				}
			}
			key, err := logkey.ForNewLog(keyRef, origin, args[0], func(key *logkey.Key) error {
				return store.Init(cmd.Context(), args[0], key.Private())
			})
			if err != nil {
				return err
			}
			a.printf("%s", key.VKey)
			if keyErr == nil {
				a.warnf("the key is not new: if it has signed a log before, restore that one, " +
					"since appending here would fork it")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&origin, "origin", "", "the log's `NAME`, such as log.acme.example")
	cmd.Flags().StringVar(&keyRef, "log-key", "", logKeyUsage)
	require(cmd, "origin", "log-key")
	return cmd
}

func logVKeyCommand(a *app) *cobra.Command {
	var dir, keyRef string
	cmd := &cobra.Command{
		Use:   "vkey --log DIR",
		Short: "Print a log's public key",
		Long: `Print the public key (vkey) of the log in a folder, as log init did.

A log whose folder does not hold its public key needs --log-key.`,
		Example: "  ardsign log vkey --log log > log.vkey",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			vkey, err := findVKey(cmd.Context(), dir, keyRef)
			if err != nil {
				return err
			}
			a.printf("%s", vkey)
			return nil
		},
	}
	cmd.Flags().StringVar(&dir, "log", "", "the log's folder, `DIR`")
	cmd.Flags().StringVar(&keyRef, "log-key", "", logKeyUsage)
	require(cmd, "log")
	return cmd
}

func findVKey(ctx context.Context, dir, keyRef string) (string, error) {
	if isRemoteLog(dir) {
		return "", problem.BadInput.Errorf("%s is not a local folder", dir).
			WithHint("a key from the log's own server would prove nothing; ask the log's operator for it")
	}
	if keyRef != "" {
		key, err := logkey.Read(keyRef, dir)
		if err != nil {
			return "", err
		}
		return key.VKey, ledger.CheckVKey(ctx, dir, key.VKey)
	}
	vkey, err := ledger.VKey(ctx, dir)
	if errors.Is(err, fs.ErrNotExist) {
		return "", problem.BadInput.Errorf("%w", err).
			WithHint("if this is the log's folder, name its private key with --log-key FILE")
	}
	return vkey, err
}

func logRepairCommand(a *app) *cobra.Command {
	var keyRef string
	cmd := &cobra.Command{
		Use:   "repair DIR --log-key FILE",
		Short: "Rebuild a log's .state folder from its checkpoint",
		Long: `Check every leaf of a log against its checkpoint, and rebuild .state from that.

Run it only on a copy that has the newest checkpoint ever published. From an
older copy, the next append forks the log, and every monitor will say so.`,
		Example: "  ardsign log repair log --log-key log.key",
		Args:    exactArgs("DIR"),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := readLogKey(args[0], keyRef)
			if err != nil {
				return err
			}
			size, err := ledger.Repair(cmd.Context(), args[0], key)
			if err == nil {
				a.printf("%s can be appended to: its checkpoint has %s", args[0], text.Count(size, "leaf", "leaves"))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&keyRef, "log-key", "", logKeyUsage)
	require(cmd, "log-key")
	return cmd
}

func isRemoteLog(location string) bool { return strings.Contains(location, "://") }

// checkLogFolder refuses a place where this process cannot write a log.
func checkLogFolder(dir string) error {
	if isRemoteLog(dir) {
		return problem.BadInput.Errorf("%s is not a local folder", dir).
			WithHint("run this where the log's folder and key are")
	}
	_, err := ledger.Folder(dir)
	return err
}

func readLogKey(dir, keyRef string) (*logkey.Key, error) {
	if err := checkLogFolder(dir); err != nil {
		return nil, err
	}
	if keyRef == "" {
		return nil, problem.BadInput.Errorf("writing to the log in %s needs its key", dir).
			WithHint("name it with --log-key FILE")
	}
	return logkey.Read(keyRef, dir)
}

// openLog opens the log in a folder for writing, with the witnesses of
// --log-policy. Its clock is the real one, whatever --at says.
func (a *app) openLog(ctx context.Context, dir string, key *logkey.Key, env *netflags.Env) (*ledger.Log, error) {
	folder, err := ledger.Folder(dir)
	if err != nil {
		return nil, err
	}
	bar := a.progress("indexing")
	defer bar.stop()
	opts := ledger.Options{Key: key, Verify: env.Verify, Progress: bar.set}
	opts.Verify.Now = time.Now
	if a.net.LogPolicy != "" {
		opts.Witnesses = env.Log
	}
	if a.net.LogVKey != "" {
		opts.Readers = env.Log
	}
	return ledger.Open(ctx, folder, opts)
}
