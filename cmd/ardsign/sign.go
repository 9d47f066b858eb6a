package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/publish"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/sign"
	"github.com/ardsign/ardsign/sign/keys"
	"github.com/ardsign/ardsign/verify"
)

type signFlags struct {
	sign.Options
	key           keyFlags
	out, previous string
	formats       []string
	dryRun        bool
	// site is where the manifest lies.
	site site
}

// keyFlags name a signing key.
type keyFlags struct{ ref, svid string }

const (
	svidUsage   = "sign as the X.509-SVID whose chain is in this PEM `FILE`"
	dryRunUsage = "print what would change, and write nothing"
)

func (f *keyFlags) addFlags(fs *pflag.FlagSet) {
	fs.StringVar(&f.ref, "key", "", "sign with the key at `REF`")
	fs.StringVar(&f.svid, "svid", "", svidUsage)
}

// openKey puts the key, and the identities that it may speak for, in o.
func (a *app) openKey(ctx context.Context, f keyFlags, o *sign.Options) error {
	key, err := keys.Open(ctx, f.ref, keys.Options{Password: a.password, SVID: f.svid, Timeout: a.net.Timeout})
	o.Key, o.Chain, o.SPIFFEIDs = key.Signer, key.Chain, a.net.SPIFFEIDs
	return err
}

// addSigningFlags adds the choices that sign and release share.
func addSigningFlags(fs *pflag.FlagSet, o *sign.Options) {
	netflags.DurationVar(fs, &o.Expires, "expires", 90*24*time.Hour, "new signatures last this `DURATION`")
	fs.BoolVar(&o.AllowUnpinned, "allow-unpinned", false,
		"sign by its url alone an entry whose artifact cannot be fetched")
	fs.StringArrayVar(&o.Unpinned, "unpinned", nil, "sign the entry `ID` by its url alone, with no digest of its artifact")
	fs.BoolVar(&o.Repin, "repin", false, "pin anew the bytes from the network that differ from their digest")
	fs.BoolVar(&o.Force, "force", false, "sign anew even where a signature still holds")
}

func signCommand(a *app) *cobra.Command {
	var f signFlags
	cmd := &cobra.Command{
		Use:   "sign MANIFEST --key REF",
		Short: "Pin a manifest's artifacts and sign it, in place",
		Long: `Pin each of your entries' artifacts and attestations by digest, then sign the
entries and the manifest. Its layout stays, and so does each signature that
still holds with over half its life left. A withdrawal that the deployed manifest
has is kept, even if MANIFEST leaves it out.

When MANIFEST lies in a .well-known folder, your domain is read from that
folder's parent, and your DID from the did.json there.`,
		Example: `  ardsign sign site/.well-known/ard.json --key acme.key
  ardsign sign ard.json --key hashivault://release --did did:web:acme.example
  ardsign sign ard.json --key spiffe://
  ardsign sign site/.well-known/ard.json --key acme.key --previous https://acme.example/.well-known/ard.json
  ardsign sign ard.json --contributor --key assessor.key --did did:web:assessor.example`,
		Args: exactArgs("MANIFEST"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.sign(cmd.Context(), args[0], f) },
	}
	fs := cmd.Flags()
	f.key.addFlags(fs)
	fs.StringVar(&f.DID, "did", "", "sign as this `DID` (default: that of did.json, --did-doc or host.identifier)")
	fs.StringVarP(&f.out, "out", "o", "", "write to `FILE`, or - for stdout, and leave MANIFEST as it is")
	netflags.NonEmptyVar(fs, &f.previous, "previous",
		"carry signatures, attestations and withdrawals over from the last release, at `FILE|URL`")
	fs.BoolVar(&f.dryRun, "dry-run", false, dryRunUsage)
	addSigningFlags(fs, &f.Options)
	fs.StringSliceVar(&f.formats, "format", nil,
		"write only these signatures: a `LIST` of ai-catalog, ard and snapshot")
	fs.StringVar(&f.URL, "url", "", "the `URL` at which the manifest is published")
	fs.BoolVar(&f.ReleaseOnly, "release-only", false, "leave url and text unsigned, for entries that are mirrored")
	fs.BoolVar(&f.Contributor, "contributor", false, "sign your claims about another publisher's entries")
	fs.StringArrayVar(&f.Entries, "entry", nil, "with --contributor, sign only the entry `ID`")
	a.addJSONFlag(cmd)
	a.net.Register(cmd.Flags(), netflags.Signers|netflags.At)
	help.Essential(cmd, "key", "did", "out", "previous", "dry-run", "expires", "allow-unpinned", "url",
		"contributor", "offline", "map", "json")
	require(cmd, "key")
	cmd.MarkFlagsMutuallyExclusive("did", "svid")
	return cmd
}

var errTwoOutputs = problem.BadInput.Errorf("--json and -o - would both write to stdout").WithHint("leave out one")

func (a *app) sign(ctx context.Context, path string, f signFlags) error {
	switch {
	case f.Expires == 0:
		return errNoExpiry
	case f.out == "-" && a.json:
		return errTwoOutputs
	}
	for _, name := range f.formats {
		f.Formats = append(f.Formats, catalog.Format(strings.TrimSpace(name)))
	}

	target := cmp.Or(f.out, path)
	if f.out == "-" || f.dryRun {
		return a.signTo(ctx, target, path, f)
	}
	if _, err := os.Stat(path); err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: errors.Unwrap(err)}
	}
	return a.editing(ctx, target, func() error { return a.signTo(ctx, target, path, f) })
}

func (a *app) signTo(ctx context.Context, target, path string, f signFlags) error {
	data, err := limit.Manifest.ReadFile(path)
	if err != nil {
		return err
	}
	m, err := catalog.Parse(data)
	if err != nil {
		return publish.InFile(path, err)
	}
	old := data
	if target != path && f.out != "-" {
		old, err = readOutput(target, "manifest", catalog.Parse)
		if err != nil {
			return err
		}
	}

	result, err := a.signManifest(ctx, m, path, old, &f)
	if err != nil {
		return err
	}
	result.Changed = !bytes.Equal(old, result.Text) && (target != path || string(result.Text) != m.Text())
	switch {
	case f.dryRun:
		return a.printDryRun(target, cmp.Or(f.Previous, m), result)
	case f.out == "-":
		return a.printManifest(result)
	case result.Changed:
		if err := atomicfile.Replace(target, old, result.Text); err != nil {
			return err
		}
	}
	return a.printEdit(target, result, "signed "+describeSigning(result))
}

// signManifest signs m, which was read from path. old is what the output holds.
func (a *app) signManifest(
	ctx context.Context, m *catalog.Manifest, path string, old []byte, f *signFlags,
) (sign.Result, error) {
	if err := a.openKey(ctx, f.key, &f.Options); err != nil {
		return sign.Result{}, err
	}
	view, err := a.situate(f, m, path)
	if err != nil {
		return sign.Result{}, err
	}
	m, notes, err := a.continueRelease(ctx, m, cmp.Or(f.out, path), old, f, view)
	if err != nil {
		return sign.Result{}, err
	}
	if err := publish.CheckSecrets(m, path, identity.Domain(f.signer()), f.site.root); err != nil {
		return sign.Result{}, err
	}
	bar := a.progress("signing")
	defer bar.stop()
	f.Progress = bar.set
	result, err := sign.Manifest(ctx, m, f.Options)
	result.Notes = append(notes, result.Notes...)
	return result, publish.InFile(path, err)
}

// continueRelease returns m with what it must not lose: a project's claims, or else the withdrawals that are out.
func (a *app) continueRelease(
	ctx context.Context, m *catalog.Manifest, target string, old []byte, f *signFlags, view verify.Options,
) (*catalog.Manifest, []sign.Note, error) {
	// At a URL it is the deployed manifest that is meant, and not the folder's.
	network, err := a.network()
	if err != nil {
		return nil, nil, err
	}
	view.HTTPClient = network.Live
	domain := identity.Domain(f.signer())
	if f.previous != "" {
		f.Previous, err = publish.ReadPrevious(ctx, f.previous, domain, view)
		return m, nil, err
	}
	if f.Contributor {
		return m, nil, nil
	}
	if project := publish.Owning(".", target); project != nil && project.Domain == domain {
		return project.Compose(ctx, network, m, f.signer())
	}
	return publish.KeepWithdrawals(ctx, m, publish.Predecessors{
		Domain: domain, Output: old, URL: cmp.Or(f.URL, claims.ManifestURL(m), f.Location), Verify: view,
	})
}

// signer returns the DID or SPIFFE ID that signs.
func (f *signFlags) signer() string {
	if f.Chain != nil && len(f.Chain[0].URIs) > 0 {
		return f.Chain[0].URIs[0].String()
	}
	return f.DID
}

func describeSigning(r sign.Result) string {
	return fmt.Sprintf("as %s: %s, %s", r.Signer,
		text.Count(r.Entries, "entry", "entries"), text.Count(r.Made, "new signature", "new signatures"))
}

func (a *app) printManifest(r sign.Result) error {
	out := r.Text
	if isTerminal(a.stdout) {
		out = text.SafeJSON(out)
	}
	if _, err := a.stdout.Write(out); err != nil {
		return err
	}
	a.printNotes(r.Notes)
	return nil
}

func (a *app) printDryRun(path string, before *catalog.Manifest, r sign.Result) error {
	after, err := catalog.Parse(r.Text)
	if err != nil {
		return err
	}
	report := reportOf(path, r)
	report.Changes, report.DryRun = publish.Changes(before, after), true
	return a.printEdited(report, "would be signed "+describeSigning(r)+"; nothing is written")
}

// readOutput returns what the file of -o holds, or nil if there is none. It keeps a slip of -o
// from destroying a key or a DID document: only a file of the kind that parse reads is written over.
func readOutput[T any](path, kind string, parse func([]byte) (T, error)) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil //nolint:nilerr // there is nothing to lose, and the write will say what is wrong
	}
	if info.Size() == 0 {
		return []byte{}, nil
	}
	data, err := limit.Manifest.ReadFile(path)
	if err == nil {
		_, err = parse(data)
	}
	if err != nil {
		// The cause is left out, since it could quote a secret.
		return nil, problem.BadInput.Errorf("%s exists and is not a %s, so it is not overwritten", path, kind).
			WithHint("give -o another file, or remove this one first")
	}
	return data, nil
}

// situate fills in what follows from where the manifest lies: the signer's DID,
// the folder that stands for a domain, and the URL of the result. It returns a verifier's view of them.
func (a *app) situate(f *signFlags, m *catalog.Manifest, path string) (view verify.Options, err error) {
	target := cmp.Or(f.out, path)
	out, err := findSite(target)
	if err != nil {
		return view, err
	}
	in, err := findSite(path)
	if err != nil {
		return view, err
	}
	s := cmp.Or(out, in)
	if project := publish.Owning(".", target); project != nil {
		s.did = project.DID() // a build may have deleted did.json
	}
	f.site = s
	if f.Chain == nil && f.DID == "" {
		f.DID, err = a.defaultDID(s, m)
		if err != nil {
			return view, err
		}
	}
	domain := identity.Domain(f.signer())
	if f.Contributor { // the site is the publisher's
		domain = identity.Domain(cmp.Or(s.did, m.Host()))
	}
	env, err := a.openSite(s, domain)
	if err != nil {
		return view, err
	}
	f.HTTPClient, f.Resolver, f.Now = env.Client, env.Resolver, env.Now
	if out.root != "" {
		f.Location = "https://" + domain + "/.well-known/" + url.PathEscape(filepath.Base(target))
	}
	return env.Verify, nil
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
	if identity.CheckDID(m.Host()) == nil {
		return m.Host(), nil
	}
	return "", problem.BadInput.Errorf("nothing says who is signing").
		WithHint("give --did did:web:DOMAIN, or keep the manifest in a .well-known folder beside did.json")
}
