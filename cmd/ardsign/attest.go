package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/publish"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/paths"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/statement"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/sign"
)

type attestFlags struct {
	sign.AttestOptions
	file, statementFile, validUntil string
	// assessor is the issuer of the statement, if there is one.
	assessor string
	// isInSite says that file would be deployed.
	isInSite bool
}

func attestCommand(a *app) *cobra.Command {
	var f attestFlags
	cmd := &cobra.Command{
		Use:   "attest [MANIFEST] --entry ID --type TYPE --uri URI",
		Short: "Add an attestation to entries, or remove one",
		Long: `Pin a document, such as an audit report, by digest and attach it to each entry
named: in a project's ardsign.claims.yaml, or else in MANIFEST. It takes the
place of one with the same type and URI. The claim counts for nothing until you
run release or sign.

With --file alone, the report stays private: only its digest is published.
--statement attaches what an assessor made with ardsign endorse, to every entry
unless you name some.`,
		Example: `  ardsign attest --all --type SOC2-Type2 --uri https://acme.example/soc2.pdf --valid-until 2027-06-30
  ardsign attest --all --type ISO27001 --file certificate.pdf
  ardsign attest --statement soc2.jwt
  ardsign attest --entry urn:air:acme.example:weather --type SBOM --file sbom.json --inline
  ardsign attest --entry urn:air:acme.example:weather --type SBOM --remove`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.attest(cmd, args, f) },
	}
	fs := cmd.Flags()
	fs.StringArrayVar(&f.Entries, "entry", nil, "attach it to the entry with this `ID`")
	fs.BoolVar(&f.All, "all", false,
		"attach it to all your entries, in a project later ones too; an assessor's, to all")
	fs.StringVar(&f.Version, "version", "", "the entry's `VERSION`, where several share the ID")
	fs.StringVar(&f.Type, "type", "", "the `TYPE` of attestation, such as SOC2-Type2")
	fs.StringVar(&f.URI, "uri", "", "the document's `URI`, https or data")
	fs.StringVar(&f.file, "file", "", "read the document from `FILE`; without --uri or --inline it stays private")
	netflags.NonEmptyVar(fs, &f.statementFile, "statement", "attach the assessor's statement in `FILE`")
	fs.StringVar(&f.MediaType, "media-type", "", "the document's media `TYPE`")
	netflags.NonEmptyVar(fs, &f.validUntil, "valid-until", "the last `DATE` on which it counts, or an RFC 3339 instant")
	fs.StringVar(&f.Issuer, "did", "",
		"the `DID` or SPIFFE ID that makes the claim (default: that of did.json, or the publisher)")
	fs.BoolVar(&f.Inline, "inline", false, "store --file, of up to 64 KiB, in the manifest as a data: URI")
	fs.BoolVar(&f.Replace, "replace", false, "also remove your other attestations of this type")
	fs.BoolVar(&f.Remove, "remove", false, "remove your attestations of this type, or only that of --uri or --statement")
	a.addJSONFlag(cmd)
	a.net.Register(cmd.Flags(), netflags.DIDDoc|netflags.At)
	help.Essential(cmd, "entry", "all", "type", "uri", "file", "statement", "valid-until", "inline", "replace",
		"remove", "json")
	cmd.MarkFlagsOneRequired("type", "statement")
	cmd.MarkFlagsMutuallyExclusive("entry", "all")
	return cmd
}

func (a *app) attest(cmd *cobra.Command, args []string, f attestFlags) error {
	if f.statementFile != "" {
		if err := f.readStatement(); err != nil {
			return err
		}
	}
	f.All = f.All || len(f.Entries) == 0 && (f.Statement != "" || f.Remove) && !cmd.Flags().Changed("all")
	if !f.All && len(f.Entries) == 0 {
		return problem.BadInput.Errorf("no entry is named").WithHint("give --entry ID, or --all")
	}
	if f.file != "" {
		content, err := os.Open(f.file)
		if err != nil {
			return err
		}
		defer content.Close()
		f.Content = content
	}
	if f.file != "" && (f.Inline || f.Type == toollist.AttestationType) {
		data, err := limit.Attestation.ReadAll(f.Content)
		if err != nil {
			return fmt.Errorf("%s: %w", f.file, err)
		}
		if err := publish.CheckAttestation(f.file, f.Type, data); err != nil {
			return err
		}
		f.Content = bytes.NewReader(data)
	}

	project, err := projectFor(cmd, args)
	if err != nil && (len(args) == 0 || f.Issuer == "") {
		return err
	}
	if project != nil && (f.Issuer == "" || identity.Domain(f.Issuer) == project.Domain) {
		return a.attestInProject(cmd.Context(), project, f)
	}
	if len(args) == 0 {
		args = []string{project.ManifestPath()} // another party signs its claims in the manifest itself
	}
	return a.attestIn(cmd.Context(), args[0], f)
}

func (f *attestFlags) readStatement() error {
	data, err := limit.Inline.ReadFile(f.statementFile)
	if err != nil {
		return err
	}
	s, err := statement.ParseFile(data)
	if err != nil {
		return problem.BadInput.Errorf("%s is not an assessor's statement: %w", f.statementFile, err).
			WithHint("give the file that ardsign endorse wrote; a report itself goes with --file")
	}
	f.Type, f.assessor = cmp.Or(f.Type, s.Type), s.Issuer
	if f.Remove && f.URI == "" {
		f.URI = statement.URI(s.Compact)
	} else {
		f.Statement = s.Compact
	}
	return nil
}

func (a *app) attestInProject(ctx context.Context, project *publish.Project, f attestFlags) error {
	network, err := a.network()
	if err != nil {
		return err
	}
	if err := a.completeAttest(&f, site{root: project.Site}, project.Domain); err != nil {
		return err
	}
	result, err := project.Attest(ctx, network, f.AttestOptions)
	if err != nil {
		return err
	}
	return a.printAttested(project.ClaimsPath(), f, result, "ardsign release")
}

func (a *app) attestIn(ctx context.Context, path string, f attestFlags) error {
	s, err := findSite(path)
	if err != nil {
		return err
	}
	f.Issuer = cmp.Or(f.Issuer, s.did)
	var publisher string
	result, err := a.editManifest(ctx, path, func(m *catalog.Manifest) (sign.Result, error) {
		publisher = f.publisher(m)
		if err := a.completeAttest(&f, s, cmp.Or(identity.Domain(s.did), publisher)); err != nil {
			return sign.Result{}, err
		}
		return sign.Attest(ctx, m, f.AttestOptions)
	})
	if err != nil {
		return err
	}
	if identity.Domain(result.Signer) != publisher {
		return a.printAttested(path, f, result, "ardsign sign --contributor")
	}
	return a.printAttested(path, f, result, "ardsign sign")
}

// completeAttest sets the options that depend on the site and on the network's flags.
func (a *app) completeAttest(f *attestFlags, s site, domain string) error {
	env, err := a.openSite(s, domain)
	if err != nil {
		return err
	}
	f.HTTPClient, f.Resolver, f.Now = env.Client, env.Resolver, env.Now
	f.isInSite = s.root != "" && paths.Within(f.file, s.root)
	if f.validUntil == "" {
		return nil
	}
	f.ValidUntil, err = parseValidUntil(f.validUntil)
	if err == nil && f.ValidUntil.Before(env.Now()) {
		a.warnf("--valid-until %s has passed, so the attestation is expired and meets no rule", text.Time(f.ValidUntil))
	}
	return err
}

func (a *app) printAttested(path string, f attestFlags, result sign.Result, next string) error {
	verb, where := "added", ""
	if f.Remove {
		verb = "removed"
	}
	if result.Entries > 1 {
		where = fmt.Sprintf(" in %d entries", result.Entries)
	}
	isPrivate := f.file != "" && f.URI == "" && !f.Inline
	if isPrivate && f.isInSite {
		a.warnf("%s lies in the site, so deploying publishes it; move it out, or give its --uri", f.file)
	} else if isPrivate {
		a.notef("%s stays private, and only its digest is published; if consumers should read it, give --uri", f.file)
	}
	issuer := cmp.Or(f.assessor, result.Signer)
	summary := fmt.Sprintf("%s attestation %s by %s%s; now run %s", verb, f.Type, issuer, where, next)
	return a.printEdit(path, result, summary)
}

// publisher returns the domain whose entries are meant.
func (f attestFlags) publisher(m *catalog.Manifest) string {
	if len(f.Entries) > 0 {
		domain, _ := catalog.Publisher(f.Entries[0]) // sign.Attest says what is wrong with it
		return domain
	}
	domain := identity.Domain(m.Host())
	for _, e := range m.Entries() {
		if e.Publisher() != "" && e.Publisher() == identity.Domain(f.Issuer) {
			return e.Publisher()
		}
		domain = cmp.Or(domain, e.Publisher())
	}
	return domain
}

// parseValidUntil takes a date to mean all of that day, in UTC.
func parseValidUntil(value string) (time.Time, error) {
	until, err := netflags.ParseTime(value)
	if err != nil {
		return time.Time{}, fmt.Errorf("--valid-until: %w", err)
	}
	if len(value) == len(time.DateOnly) {
		until = until.AddDate(0, 0, 1).Add(-time.Second)
	}
	return until, nil
}
