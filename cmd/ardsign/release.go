package main

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/publish"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/lint"
	"github.com/ardsign/ardsign/verify"
)

type releaseFlags struct {
	publish.ReleaseOptions
	project projectFlags
	key     keyFlags
}

func releaseCommand(a *app) *cobra.Command {
	var f releaseFlags
	cmd := &cobra.Command{
		Use:   "release",
		Short: "Pin, sign, check and log the site, ready to deploy",
		Long: `Pin, sign, lint and verify the site that ardsign.yaml names, log the release in
the site's own folder, and write both well-known names with their proofs.

Run it after each build, and on a schedule. It puts back what a build deleted,
and signs nothing unless something changed or a signature has used half its
life. It refuses an old checkout, and a log that may be behind the deployed one.`,
		Example: `  ardsign release
  ardsign release --check
  ardsign release --key env://SIGNING_KEY --log-key env://LOG_KEY`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			project, err := f.project.open(cmd)
			if err != nil {
				return err
			}
			return a.release(cmd.Context(), project, f)
		},
	}
	fs := cmd.Flags()
	fs.BoolVar(&f.DryRun, "dry-run", false, dryRunUsage)
	fs.BoolVar(&f.Check, "check", false, "say whether a release would succeed and what it would change, with no key")
	f.key.addFlags(fs)
	fs.Lookup("key").Usage += " (default the one in .ardsign)"
	fs.StringVar(&f.LogKey, "log-key", "", logKeyUsage+" (default the one in .ardsign)")
	addSigningFlags(fs, &f.Sign)
	fs.BoolVar(&f.Revert, "revert", false, "release a source that equals an earlier release, or lowers a version")
	fs.BoolVar(&f.NewLog, "new-log", false, "start another log, since the key of this one is lost")
	fs.BoolVar(&f.AssumeNewest, "assume-newest", false, "go on though the deployed log cannot be compared")
	f.project.addFlags(cmd)
	a.addJSONFlag(cmd)
	a.net.Register(cmd.Flags(), netflags.Signers|netflags.LogPolicy|netflags.At)
	help.Essential(cmd, "check", "dry-run", "key", "log-key", "expires", "allow-unpinned", "unpinned", "repin",
		"revert", "offline", "json", "config")
	return cmd
}

func (a *app) release(ctx context.Context, project *publish.Project, f releaseFlags) (err error) {
	if f.Sign.Expires == 0 {
		return errNoExpiry
	}
	f.DryRun = f.DryRun || f.Check
	if a.net.At != "" && !f.DryRun {
		a.notef("--at is ignored without --dry-run: a log dates its leaves by its own clock")
		a.net.At = ""
	}
	f.Sign.SPIFFEIDs = a.net.SPIFFEIDs
	if !f.Check {
		f.key.ref, err = project.KeyRef(f.key.ref)
		if err != nil {
			return err
		}
		if err := a.openKey(ctx, f.key, &f.Sign); err != nil {
			return err
		}
	}
	if !f.DryRun {
		// A --map may name the site, which a build has deleted.
		if err := os.MkdirAll(project.Site, 0o755); err != nil {
			return err
		}
	}
	env, err := a.net.Open()
	if err != nil {
		return err
	}
	f.View, f.Sign.Now = a.networkWithout(project.Domain), env.Now
	if a.net.LogPolicy != "" {
		f.Witnesses = env.Log
	}

	bar := a.progress("signing")
	f.Sign.Progress = bar.set
	report, err := project.Release(ctx, a.deployed(env), f.ReleaseOptions)
	bar.stop()
	a.printNotes(report.Notes)
	a.printReleaseFindings(report, err != nil)
	if err != nil {
		return err
	}
	return a.printRelease(report, f.ReleaseOptions)
}

// networkWithout leaves out a --map of the whole domain. That stands for the
// site as it is deployed, and a release signs the folder that is about to be.
func (a *app) networkWithout(domain string) func(...fetch.Map) (verify.Options, error) {
	flags := a.net
	flags.Maps = slices.DeleteFunc(slices.Clone(flags.Maps), func(value string) bool {
		address, _, _ := strings.Cut(value, "=")
		return slices.Contains(publish.Origins(domain), origin.URL(address))
	})
	return func(maps ...fetch.Map) (verify.Options, error) {
		env, err := flags.Open(maps...)
		if err != nil {
			return verify.Options{}, err
		}
		return env.Verify, nil
	}
}

// printReleaseFindings shows warnings only with a new release, so that a scheduled run is silent.
func (a *app) printReleaseFindings(r *publish.Release, failed bool) {
	for _, f := range r.Findings {
		isInNotes := f.Code == "attestation_expired" // once, and not for each entry
		if f.Severity == lint.Error || (r.Changed && !failed && !isInNotes) {
			a.say("lint "+string(f.Severity), f.Code+" at "+f.Location+": "+f.Message+"; "+f.Fix)
		}
	}
}

func (a *app) printRelease(r *publish.Release, o publish.ReleaseOptions) error {
	if a.json {
		return a.printJSON(struct {
			*publish.Release
			DryRun bool `json:"dryRun,omitzero"`
		}{r, o.DryRun})
	}
	for _, change := range r.Changes {
		a.printf("%s", change)
	}
	if len(r.Restored) > 0 {
		a.printf("put back %s", strings.Join(r.Restored, ", "))
	}
	signatures := text.Count(r.Made, "new signature", "new signatures")
	switch {
	case !r.Changed:
		a.printf("%s: unchanged, and valid until %s", r.Manifest, r.Expires.Format(time.DateOnly))
	case o.Check:
		a.printf("%s: would be released; nothing is written", r.Manifest)
	case o.DryRun:
		a.printf("%s: would be released, with %s; nothing is written", r.Manifest, signatures)
	default:
		a.printf("%s: released as %s, with %s, valid until %s", r.Manifest, r.Signer, signatures,
			r.Expires.Format(time.DateOnly))
		a.printf("verified, and logged at index %d of %s; now deploy the site", *r.Index, r.Log)
	}
	return nil
}

var errNoExpiry = problem.BadInput.Errorf("--expires is zero").
	WithHint("every signature expires; give a span such as 90d")
