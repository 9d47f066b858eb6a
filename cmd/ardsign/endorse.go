package main

import (
	"context"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/paths"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/format/statement"
	"github.com/ardsign/ardsign/sign"
)

type endorseFlags struct {
	sign.EndorseOptions
	key                   keyFlags
	file, validUntil, out string
}

func endorseCommand(a *app) *cobra.Command {
	var f endorseFlags
	cmd := &cobra.Command{
		Use:   "endorse DOMAIN --did DID --key REF --type TYPE --file REPORT --valid-until DATE -o FILE",
		Short: "State that you have made a report about a publisher",
		Long: `Sign a statement that you have made a report about the publisher DOMAIN. The
publisher attaches it with ardsign attest --statement, and it then counts for
each of its releases. It holds the report's digest, and nothing else of it.

A statement lasts at most 400 days. To end one sooner, remove its key from your
DID document, which ends all else that the key has signed.`,
		Example: `  ardsign endorse acme.example --did did:web:assessor.example --key assessor.key \
    --type SOC2-Type2 --file acme.pdf --valid-until 2027-06-30 -o soc2.jwt`,
		Args: exactArgs("DOMAIN"),
		RunE: func(cmd *cobra.Command, args []string) error {
			f.Publisher = origin.Host(strings.TrimPrefix(args[0], identity.DIDPrefix))
			return a.endorse(cmd.Context(), f)
		},
	}
	fs := cmd.Flags()
	fs.StringVar(&f.DID, "did", "", "sign as this `DID`")
	fs.StringVar(&f.key.ref, "key", "", "sign with the key at `REF`")
	fs.StringVar(&f.Type, "type", "", "the `TYPE` of report, such as SOC2-Type2")
	fs.StringVar(&f.file, "file", "", "the report, a `FILE` that stays on this machine")
	fs.StringVar(&f.validUntil, "valid-until", "", "the last `DATE` on which it counts, or an RFC 3339 instant")
	fs.StringVarP(&f.out, "out", "o", "", "write to `FILE`, or - for stdout")
	a.addJSONFlag(cmd)
	a.net.Register(cmd.Flags(), netflags.DIDDoc|netflags.At)
	help.Essential(cmd, "did", "key", "type", "file", "valid-until", "out", "json")
	require(cmd, "did", "key", "type", "file", "valid-until", "out")
	return cmd
}

func (a *app) endorse(ctx context.Context, f endorseFlags) error {
	if f.out == "-" && a.json {
		return errTwoOutputs
	}
	report, err := os.Open(f.file)
	if err != nil {
		return err
	}
	defer report.Close()
	f.Report = report
	f.ValidUntil, err = parseValidUntil(f.validUntil)
	if err != nil {
		return err
	}
	var old []byte
	if f.out != "-" {
		old, err = readOutput(f.out, "statement", statement.ParseFile)
		if err != nil {
			return err
		}
	}
	if old != nil && paths.Real(f.out) == paths.Real(f.file) {
		return problem.BadInput.Errorf("%s is the report, so it is not overwritten", f.out)
	}

	signed, err := a.signStatement(ctx, f)
	if err != nil {
		return err
	}
	a.printNotes(signed.Notes)
	// No newline follows, since a JWT library reads the file as it is.
	if f.out == "-" {
		_, err := io.WriteString(a.stdout, signed.Statement)
		return err
	}
	if err := atomicfile.Replace(f.out, old, []byte(signed.Statement)); err != nil {
		return err
	}
	return a.printEndorsed(f, signed)
}

func (a *app) signStatement(ctx context.Context, f endorseFlags) (sign.Endorsement, error) {
	env, err := a.net.Open()
	if err != nil {
		return sign.Endorsement{}, err
	}
	var key sign.Options
	if err := a.openKey(ctx, f.key, &key); err != nil {
		return sign.Endorsement{}, err
	}
	if key.Chain != nil {
		return sign.Endorsement{}, problem.BadInput.Errorf("a statement outlasts any SVID").
			WithHint("sign with a key of your DID document")
	}
	f.Key, f.Resolver, f.Now = key.Key, env.Resolver, env.Now
	return sign.Endorse(ctx, f.EndorseOptions)
}

func (a *app) printEndorsed(f endorseFlags, signed sign.Endorsement) error {
	if a.json {
		return a.printJSON(struct {
			File       string         `json:"file"`
			Issuer     string         `json:"issuer"`
			Subject    string         `json:"subject"`
			Type       string         `json:"type"`
			Digest     catalog.Digest `json:"digest"`
			ValidUntil string         `json:"validUntil"`
			Notes      []sign.Note    `json:"notes"`
		}{f.out, f.DID, identity.DIDPrefix + f.Publisher, f.Type, signed.Digest, text.Time(f.ValidUntil), signed.Notes})
	}
	a.printf("%s: %s about %s, by %s, valid until %s", f.out, f.Type, f.Publisher, f.DID,
		f.ValidUntil.UTC().Format(time.DateOnly))
	a.printf("now send it to the publisher, who runs ardsign attest --statement")
	return nil
}
