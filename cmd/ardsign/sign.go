package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/cli/netflags"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/sign"
	"github.com/ardsign/ardsign/sign/keys"
)

type signFlags struct {
	sign.Options
	ref, svid, output string
	formats           []string
}

func signCommand(a *app) *cobra.Command {
	var f signFlags
	cmd := &cobra.Command{
		Use:   "sign MANIFEST --key REF",
		Short: "Pin a manifest's artifacts and sign it, in place",
		Long: `Pin each of your entries' artifacts and attestations by digest, then sign the
entries and the manifest. Its layout stays, and so does each signature that
still holds with over half its life left.

When MANIFEST lies in a .well-known folder, your domain is read from that
folder's parent, and your DID from the did.json there.

REF is a PEM file, env://NAME, a KMS URI (awskms://, gcpkms://, azurekms://,
hashivault://, or a sigstore plugin's), or spiffe:// for the Workload API.`,
		Example: `  ardsign sign site/.well-known/ard.json --key acme.key
  ardsign sign ard.json --key hashivault://release --did did:web:acme.example
  ardsign sign ard.json --key spiffe://
  ardsign sign ard.json --contributor --key assessor.key --did did:web:assessor.example`,
		Args: exactArgs("MANIFEST"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.sign(cmd.Context(), args[0], f) },
	}
	fs := cmd.Flags()
	fs.StringVar(&f.ref, "key", "", "sign with the key at `REF`")
	fs.StringVar(&f.DID, "did", "", "sign as this `DID` (default: that of did.json, --did-doc or host.identifier)")
	fs.StringVar(&f.svid, "svid", "", "sign as the X.509-SVID whose chain is in this PEM `FILE`")
	fs.StringVarP(&f.output, "output", "o", "", "write to `FILE`, or - for stdout, and leave MANIFEST as it is")
	netflags.DurationVar(fs, &f.Expires, "expires", 90*24*time.Hour, "new signatures last this `TIME`")
	fs.StringSliceVar(&f.formats, "format", nil, "write only this `LIST` of ai-catalog, ard and snapshot")
	fs.StringVar(&f.URL, "url", "", "the `URL` at which the manifest is published")
	fs.BoolVar(&f.AllowUnpinned, "allow-unpinned", false, "sign by URL alone what cannot be fetched")
	fs.StringArrayVar(&f.Unpinned, "unpinned", nil, "sign the entry `ID` by its URL alone")
	fs.BoolVar(&f.Repin, "repin", false, "accept bytes from the network that differ from their digest")
	fs.BoolVar(&f.ReleaseOnly, "release-only", false, "leave url and text unsigned, for entries that are mirrored")
	fs.BoolVar(&f.Contributor, "contributor", false, "sign your claims about another publisher's entries")
	fs.StringArrayVar(&f.Entries, "entry", nil, "with --contributor, sign only the entry `ID`")
	fs.BoolVar(&f.Force, "force", false, "sign anew even where a signature still holds")
	a.addCommonFlags(cmd)
	require(cmd, "key")
	cmd.MarkFlagsMutuallyExclusive("did", "svid")
	return cmd
}

func (a *app) sign(ctx context.Context, path string, f signFlags) error {
	switch {
	case f.Expires == 0:
		return problem.BadInput.Errorf("--expires is zero").WithHint("every signature expires; give a span such as 90d")
	case f.output == "-" && a.json:
		return problem.BadInput.Errorf("--json and -o - would both write to stdout").WithHint("leave out one")
	}
	if err := checkOutput(f.output); err != nil {
		return err
	}
	m, err := readManifest(path)
	if err != nil {
		return err
	}
	key, err := keys.Open(ctx, f.ref, keys.Options{Password: a.password, SVID: f.svid, Timeout: a.net.Timeout})
	if err != nil {
		return err
	}
	f.Key, f.Chain, f.SPIFFEIDs = key.Signer, key.Chain, a.net.SPIFFEIDs
	for _, name := range f.formats {
		f.Formats = append(f.Formats, catalog.Format(strings.TrimSpace(name)))
	}
	if err := a.situate(&f, m, path); err != nil {
		return err
	}
	bar := a.progress("signing")
	f.Progress = bar.set
	result, err := sign.Manifest(ctx, m, f.Options)
	bar.stop()
	if err != nil {
		return inFile(path, err)
	}
	summary := fmt.Sprintf("signed as %s: %s, %s", result.Signer,
		text.Count(result.Entries, "entry", "entries"), text.Count(result.Made, "new signature", "new signatures"))
	return a.save(result, path, f.output, summary)
}

// checkOutput keeps a slip of -o from destroying a key or a DID document.
func checkOutput(path string) error {
	if info, err := os.Stat(path); path == "-" || err != nil || info.Size() == 0 {
		return nil // there is nothing to lose, or the write will say what is wrong
	}
	// The cause is left out, since it could quote a secret.
	if _, err := readManifest(path); err != nil {
		return problem.BadInput.Errorf("%s exists and is not a manifest, so it is not overwritten", path).
			WithHint("give -o another file, or remove this one first")
	}
	return nil
}

// situate fills in what follows from where the manifest lies: the signer's
// DID, the folder that stands for a domain, and the URL of the result.
func (a *app) situate(f *signFlags, m *catalog.Manifest, path string) error {
	target := cmp.Or(f.output, path)
	out, err := findSite(target)
	if err != nil {
		return err
	}
	in, err := findSite(path)
	if err != nil {
		return err
	}
	s := cmp.Or(out, in)
	if f.Chain == nil && f.DID == "" {
		if f.DID, err = a.defaultDID(s, m); err != nil {
			return err
		}
	}
	domain := identity.Domain(f.DID)
	switch {
	case f.Contributor: // the site is the publisher's
		domain = identity.Domain(cmp.Or(s.did, m.Host()))
	case f.Chain != nil && len(f.Chain[0].URIs) > 0:
		domain = identity.Domain(f.Chain[0].URIs[0].String())
	}
	env, err := a.openSite(s, domain)
	if err != nil {
		return err
	}
	f.HTTPClient, f.Resolver, f.Now = env.Client, env.Resolver, env.Now
	if out.root != "" {
		f.Location = "https://" + domain + "/.well-known/" + url.PathEscape(filepath.Base(target))
	}
	return nil
}

// openSite is a.net.Open with domain read from the site's folder.
func (a *app) openSite(s site, domain string) (*netflags.Env, error) {
	maps, err := s.maps(domain)
	if err != nil {
		return nil, err
	}
	return a.net.Open(maps...)
}

// defaultDID is safe to guess, since the key must then be in that DID's document.
func (a *app) defaultDID(s site, m *catalog.Manifest) (string, error) {
	if s.did != "" {
		return s.did, nil
	}
	if len(a.net.DIDDocs) == 1 {
		_, doc, err := readDIDDocument(a.net.DIDDocs[0])
		if err != nil {
			return "", err
		}
		return doc.ID(), nil
	}
	if _, err := didweb.Domain(m.Host()); err == nil {
		return m.Host(), nil
	}
	return "", problem.BadInput.Errorf("nothing says who is signing").
		WithHint("give --did did:web:DOMAIN, or keep the manifest in a .well-known folder beside did.json")
}
