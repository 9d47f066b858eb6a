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
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/publish"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/sign"
)

type attestFlags struct {
	sign.AttestOptions
	file, validUntil string
}

func attestCommand(a *app) *cobra.Command {
	var f attestFlags
	cmd := &cobra.Command{
		Use:   "attest MANIFEST --entry ID --type TYPE --uri URI",
		Short: "Add an attestation to entries, or remove one",
		Long: `Pin a document, such as an audit report, by digest and list it in your trust
manifest for each entry named. It takes the place of one with the same type and
URI. The claim counts for nothing until you run release or sign.`,
		Example: `  ardsign attest site/.well-known/ard.json --entry urn:air:acme.example:mcp:weather \
      --type SOC2-Type2 --uri https://acme.example/soc2.pdf
  ardsign attest ard.json --all --type SOC2-Type2 --uri https://acme.example/soc2.pdf --valid-until 2027-06-30
  ardsign attest ard.json --entry urn:air:acme.example:mcp:weather --type SBOM --file sbom.json --inline
  ardsign attest ard.json --entry urn:air:acme.example:mcp:weather --type SBOM --remove`,
		Args: exactArgs("MANIFEST"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.attest(cmd.Context(), args[0], f) },
	}
	fs := cmd.Flags()
	fs.StringArrayVar(&f.Entries, "entry", nil, "an entry's `ID`; repeat it for several")
	fs.BoolVar(&f.All, "all", false, "every entry of yours or, for an assessor, every entry")
	fs.StringVar(&f.Version, "version", "", "the entry's `VERSION`, where several share the ID")
	fs.StringVar(&f.Type, "type", "", "the `TYPE` of attestation, such as SOC2-Type2")
	fs.StringVar(&f.URI, "uri", "", "the https or data: `URI` of the document")
	fs.StringVar(&f.file, "file", "", "read the document from `FILE`, and not from its URI")
	fs.StringVar(&f.MediaType, "media-type", "", "the document's media `TYPE`")
	netflags.NonEmptyVar(fs, &f.validUntil, "valid-until", "the last `DATE` on which it counts, or an RFC 3339 instant")
	fs.StringVar(&f.Issuer, "did", "",
		"the `DID` or SPIFFE ID that makes the claim (default: that of did.json, or the publisher)")
	fs.BoolVar(&f.Inline, "inline", false, "store --file, of up to 64 KiB, in the manifest as a data: URI")
	fs.BoolVar(&f.Replace, "replace", false, "also remove your other attestations of this type")
	fs.BoolVar(&f.Remove, "remove", false, "remove your attestations of this type, or only the one at --uri")
	a.addCommonFlags(cmd)
	require(cmd, "type")
	cmd.MarkFlagsOneRequired("entry", "all")
	cmd.MarkFlagsMutuallyExclusive("entry", "all")
	return cmd
}

func (a *app) attest(ctx context.Context, path string, f attestFlags) error {
	if !f.All && len(f.Entries) == 0 {
		return problem.BadInput.Errorf("no entry is named").WithHint("give --entry ID, or --all")
	}
	s, err := findSite(path)
	if err != nil {
		return err
	}
	f.Issuer = cmp.Or(f.Issuer, s.did)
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

	var publisher string
	result, next, err := editManifest(ctx, path, func(m *catalog.Manifest) (sign.Result, error) {
		publisher = f.publisher(m)
		env, err := a.openSite(s, cmp.Or(identity.Domain(s.did), publisher))
		if err != nil {
			return sign.Result{}, err
		}
		f.HTTPClient = env.Client
		f.ValidUntil, err = a.readValidUntil(f.validUntil, env.Now())
		if err != nil {
			return sign.Result{}, err
		}
		result, err := sign.Attest(ctx, m, f.AttestOptions)
		return result, publish.InFile(path, err)
	})
	if err != nil {
		return err
	}

	verb, where := "added", ""
	if f.Remove {
		verb = "removed"
	}
	if result.Entries > 1 {
		where = fmt.Sprintf(" in %d entries", result.Entries)
	}
	if identity.Domain(result.Signer) != publisher {
		next = "ardsign sign --contributor"
	}
	summary := fmt.Sprintf("%s attestation %s by %s%s; now run %s", verb, f.Type, result.Signer, where, next)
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

// readValidUntil takes a date to mean all of that day, in UTC.
func (a *app) readValidUntil(value string, now time.Time) (time.Time, error) {
	if value == "" {
		return time.Time{}, nil
	}
	until, err := netflags.ParseTime(value)
	if err != nil {
		return time.Time{}, fmt.Errorf("--valid-until: %w", err)
	}
	if len(value) == len(time.DateOnly) {
		until = until.AddDate(0, 0, 1).Add(-time.Second)
	}
	if until.Before(now) {
		a.warnf("--valid-until %s has passed, so the attestation is expired and meets no rule", text.Time(until))
	}
	return until, nil
}
