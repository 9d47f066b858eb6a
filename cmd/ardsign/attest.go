package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/sign"
)

func attestCommand(a *app) *cobra.Command {
	var (
		o    sign.AttestOptions
		file string
	)
	cmd := &cobra.Command{
		Use:   "attest MANIFEST --entry ID --type TYPE --uri URI",
		Short: "Add an attestation to an entry, or remove one",
		Long: `Pin a document, such as an audit report, by digest and list it in your trust
manifest for one entry. It takes the place of one with the same type and URI.
The claim counts for nothing until you run sign.`,
		Example: `  ardsign attest site/.well-known/ard.json --entry urn:air:acme.example:mcp:weather \
      --type SOC2-Type2 --uri https://acme.example/soc2.pdf
  ardsign attest ard.json --entry urn:air:acme.example:mcp:weather --type SBOM --file sbom.json --inline
  ardsign attest ard.json --entry urn:air:acme.example:mcp:weather --type SBOM --remove`,
		Args: exactArgs("MANIFEST"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.attest(cmd.Context(), args[0], file, o) },
	}
	fs := cmd.Flags()
	fs.StringVar(&o.Entry, "entry", "", "the entry's `ID`")
	fs.StringVar(&o.Version, "version", "", "the entry's `VERSION`, where several share the ID")
	fs.StringVar(&o.Type, "type", "", "the `TYPE` of attestation, such as SOC2-Type2")
	fs.StringVar(&o.URI, "uri", "", "the https or data: `URI` of the document")
	fs.StringVar(&file, "file", "", "read the document from `FILE`, and not from its URI")
	fs.StringVar(&o.MediaType, "media-type", "", "the document's media `TYPE`")
	fs.StringVar(&o.Issuer, "did", "", "the `DID` or SPIFFE ID that makes the claim (default: that of did.json, or the publisher)")
	fs.BoolVar(&o.Inline, "inline", false, "store --file, of up to 64 KiB, in the manifest as a data: URI")
	fs.BoolVar(&o.Replace, "replace", false, "also remove your other attestations of this type")
	fs.BoolVar(&o.Remove, "remove", false, "remove your attestations of this type, or only the one at --uri")
	a.addCommonFlags(cmd)
	require(cmd, "entry", "type")
	return cmd
}

func (a *app) attest(ctx context.Context, path, file string, o sign.AttestOptions) error {
	m, err := readManifest(path)
	if err != nil {
		return err
	}
	s, err := findSite(path)
	if err != nil {
		return err
	}
	publisher, _ := catalog.Publisher(o.Entry) // sign.Attest says what is wrong with it
	env, err := a.openSite(s, cmp.Or(identity.Domain(s.did), publisher))
	if err != nil {
		return err
	}
	o.Issuer, o.HTTPClient = cmp.Or(o.Issuer, s.did), env.Client
	if file != "" {
		content, err := os.Open(file)
		if err != nil {
			return err
		}
		defer content.Close()
		o.Content = content
	}
	result, err := sign.Attest(ctx, m, o)
	if err != nil {
		return inFile(path, err)
	}
	verb, next := "added", "ardsign sign"
	if o.Remove {
		verb = "removed"
	}
	if identity.Domain(result.Signer) != publisher {
		next += " --contributor"
	}
	return a.save(result, path, "", fmt.Sprintf("%s attestation %s by %s; now run %s", verb, o.Type, result.Signer, next))
}
