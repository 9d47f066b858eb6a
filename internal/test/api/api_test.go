// Package api_test holds the Go API to the promise in docs/development.md: a
// program that follows the user docs of a release keeps working.
//
// The check is that this file compiles. Each function uses what one passage of
// the docs shows, and what a program needs in order to use that. Add to it when
// the docs show a new name. Remove from it only with an upgrade step in CHANGELOG.md.
package api_test

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/didweb/author"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/lint"
	"github.com/ardsign/ardsign/network"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/provenance"
	"github.com/ardsign/ardsign/sign"
	"github.com/ardsign/ardsign/sign/keys"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
	"github.com/ardsign/ardsign/tlog/store"
	"github.com/ardsign/ardsign/verify"
)

// are compiles only if each argument can be assigned to a T.
func are[T any](...T) {}

// must compiles only for a call that returns a value and an error.
func must[T any](value T, _ error) T { return value }

// What a program has at hand.
var (
	ctx      context.Context
	data     []byte
	name     string
	names    []string
	client   *http.Client
	span     time.Duration
	signer   crypto.Signer
	manifest *catalog.Manifest
)

// docs/library.md: making a gate.
func _() {
	are[*gate.Gate](must(gate.New(gate.Options{
		Policy:     must(policy.Parse(data)),
		Lock:       must(policy.ParseLock(data)),
		State:      must(gate.OpenState(name)),
		Log:        must(tlog.NewPolicy(name)),
		Releases:   tlog.Open(name, client),
		Provenance: must(provenance.New(provenance.Options{TrustedRoot: data, HTTPClient: client, CacheDir: name})),
		DNS:        true,
		DNSServer:  name,
		Verify: verify.Options{
			HTTPClient:    client,
			Resolver:      &didweb.Resolver{HTTPClient: client, TTL: span, Now: time.Now},
			Now:           time.Now,
			AllowUnpinned: true,
			MaxSigners:    1,
			SPIFFEIDs:     names,
			SPIFFEBundles: must(network.SPIFFEBundles(client,
				network.SPIFFEBundle{Domain: name, Data: data},
				network.SPIFFEBundle{Domain: name, URL: name, EndpointID: name, Bootstrap: data})),
		},
	})))
	are[*provenance.Verifier](must(provenance.New(provenance.Options{})))
}

// docs/library.md: the client, the budget and outages.
func _(err error) {
	are[*http.Client](must(network.NewClient(network.Options{
		Offline:      true,
		Maps:         map[string]string{},
		RootCAs:      x509.NewCertPool(),
		AllowPrivate: names,
		ConnectTo:    map[string]string{},
		Timeout:      span,
	})))
	are[context.Context](network.WithBudget(ctx))
	are[bool](errors.Is(err, network.ErrUnavailable), errors.Is(err, network.ErrRefused), errors.Is(err, gate.ErrRefused))
}

// docs/library.md, examples/agent: asking a gate.
func _(g *gate.Gate, result *gate.Result) {
	are[*gate.Result](
		must(g.Resolve(ctx, name)),
		must(g.Decide(ctx, gate.Source{Name: name}, gate.Source{Name: name, Manifest: must(catalog.Parse(data))})),
		must(g.Search(ctx, gate.Query{
			Registry: name, Text: name, Token: name, Limit: 1,
			Filter: map[string][]string{}, Context: map[string]string{},
		})),
		must(g.Check(ctx, gate.Hit{Identifier: name, Version: name, Type: name, Score: 1})),
	)
	allowed, refused := g.Reconsider(ctx, result.Allowed...)
	are[[]gate.Entry](allowed, result.Allowed, result.Newest())
	are[[]gate.Refusal](refused, result.Refused)
	are[bool](result.Incomplete)
	are[http.RoundTripper](result.Transport())
}

// docs/library.md: keeping entries through an outage.
func _(opts gate.Options) {
	tracking := gate.Tracking{Identifier: name, Version: name, Refresh: time.Minute}
	tracker := must(gate.NewTracker(opts, tracking, gate.Source{Name: name}))
	isWanted, _ := tracker.Wants(name)
	refresh, applied := tracker.Refresh(ctx, name)
	are[bool](isWanted, applied)
	are[error](refresh.Err, tracker.Swap(opts))
	update := tracker.Update()
	are[time.Time](update.Next)
	are[[]gate.Entry](update.Verdicts[0].Allowed)
	are[gate.Refusal](update.Verdicts[0].Refused[0], update.Unlisted)
}

// docs/library.md, examples/agent: reading a decision.
func _(e gate.Entry, r gate.Refusal) {
	are[string](r.Failures[0].Rule, r.Failures[0].Message, r.Failures[0].Description, string(r.Failures[0].Reason))
	are[string](e.Identifier, e.Type, e.Version, e.ReadAs)
	are[[]string](e.Endpoints)
	are[[]byte](e.Artifact)
	are[[][]byte](e.ToolLists)
	are[bool](e.Tools.Allows(name), e.ToolsUnavailable)

	are[string](r.Identifier, r.Type, r.Version, r.Message)
	are[bool](r.Outage)
	are[verify.Status](r.Status, verify.Verified, verify.Invalid, verify.Inconclusive, verify.Unsigned)
	are[verify.Reason](r.Cause, gate.RolledBack, gate.Withdrawn)
	are[policy.Reason](r.Reason)
}

// docs/library.md, docs/verifying.md: the report.
func _(w io.Writer) {
	report := must(gate.Verify(ctx, gate.Options{}, gate.Source{Name: name}))
	are[*gate.Report](report)
	are[error](report.WriteJSON(w))
	document, entry := report.Documents[0], report.Entries[0]
	are[verify.Status](report.Status(), document.Snapshot.Status, document.Log.Status, entry.Status)
	are[verify.Reason](document.Snapshot.Reason, entry.Reason)
	are[string](document.Source, document.Snapshot.Signer, entry.Identifier, entry.Version, entry.Signer, entry.Message)
	are[[]string](report.Warnings)
}

// docs/approvals.md.
func _() {
	result := must(gate.Pin(ctx, gate.Options{}, gate.PinOptions{
		PinOptions:  policy.PinOptions{Exact: true, Prune: true, Force: true, Note: name},
		Path:        name,
		Check:       true,
		Entries:     names,
		Cards:       true,
		Tools:       true,
		Credentials: map[string]func(endpoint string) *http.Client{},
	}, gate.Source{Name: name}))
	source := result.Sources[0]
	entry, publisher := source.Entries[0], source.Publishers[0]
	are[string](source.Name, entry.Identifier, publisher.Publisher, source.Skipped[0].Message)
	are[[]string](result.Warnings, entry.Diff, publisher.Diff)
	are[error](source.Err, source.Unread[0], entry.Err)
	are[policy.ChangeKind](entry.Kind,
		policy.PinUnchanged, policy.PinAdded, policy.PinChanged, policy.PinRemoved, policy.PinUnlisted)
}

// docs/lint.md.
func _(report *lint.Report) {
	opts := lint.Options{Verify: verify.Options{}, DNS: true, DNSServer: name, Proof: data}
	are[*lint.Report](
		must(lint.File(ctx, name, manifest, opts)),
		must(lint.URL(ctx, name, opts)),
		must(lint.Domain(ctx, name, opts)),
	)
	finding := report.Findings[0]
	are[int](report.Errors, report.Warnings)
	are[lint.Severity](finding.Severity, lint.Error, lint.Warning)
	are[string](report.Source, finding.Code, finding.Location, finding.Message, finding.Fix)
}

// docs/publishing.md: signing.
func _(content io.Reader, result sign.Result) {
	are[string](must(sign.Endorse(ctx, sign.EndorseOptions{
		Key: nil, DID: name, Publisher: name, Type: name, Report: content, ValidUntil: time.Time{},
	})).Statement, sign.AttestOptions{}.Statement)
	are[sign.Result](
		must(sign.Manifest(ctx, manifest, sign.Options{
			Key: signer, DID: name, Chain: []*x509.Certificate{}, SPIFFEIDs: names,
			Formats: []catalog.Format{catalog.AICatalog, catalog.ARD, catalog.Snapshot},
			Expires: span, URL: name, Location: name, Previous: manifest,
			AllowUnpinned: true, Unpinned: names, Repin: true, ReleaseOnly: true, Force: true,
			Contributor: true, Entries: names, HTTPClient: client, Resolver: &didweb.Resolver{}, Now: time.Now,
		})),
		must(sign.Attest(ctx, manifest, sign.AttestOptions{
			Entry: name, Version: name, Issuer: name, Type: name, URI: name, MediaType: name,
			ValidUntil: time.Now(), Content: content, Inline: true, Replace: true, Remove: true, HTTPClient: client,
		})),
		must(sign.Withdraw(ctx, manifest, sign.WithdrawOptions{
			Entry: name, Version: name, Reason: name, Undo: true, Signer: name, Now: time.Now,
		})),
		must(sign.CarryOver(manifest, manifest, name)),
	)
	are[[]byte](result.Text)
	are[bool](result.Changed, result.Notes[0].Warning)
	are[string](result.Notes[0].Entry, result.Notes[0].Message)
}

// docs/publishing.md: keys and DID documents.
func _(password func() ([]byte, error)) {
	key := must(keys.Open(ctx, name, keys.Options{Password: password, SVID: name, Timeout: span}))
	are[crypto.Signer](key.Signer)
	are[[]*x509.Certificate](key.Chain)

	edit := must(author.New(name, signer.Public()))
	are[author.Edit](
		must(author.Add(edit.Text, signer.Public())),
		must(author.Remove(edit.Text, edit.KeyID, author.RemoveOptions{Force: true})),
	)
}

// docs/log.md, docs/library.md: package tlog/store.
func _(witnesses *tlog.Policy) {
	are[error](store.Init(ctx, name, name))
	log := must(store.Open(ctx, name, store.Options{Key: name, Witnesses: witnesses, Verify: verify.Options{}}))
	receipt := must(log.Append(ctx, manifest, [][]byte{data}))
	are[[]byte](receipt.Proof)
	are[uint64](receipt.Index)
	are[http.Handler](must(log.Handler(store.HandlerOptions{
		Accept: names, MaxBody: 1, ClientRate: 1, HostRate: 1, ClientHeader: name, Logger: slog.Default(),
	})))
	are[error](log.Close())
}

// docs/library.md: the jobs of catalog, didweb, verify and policy.
func _(rules *policy.Policy) {
	claimed := manifest.Entries()[0]
	are[string](manifest.Text(), claimed.Identifier(), claimed.Type(), claimed.Version(), claimed.URL(), claimed.JSON())

	resolver := &didweb.Resolver{Documents: []*didweb.Document{must(didweb.ParseDocument(data))}}
	document := must(resolver.Resolve(ctx, name))
	are[crypto.PublicKey](must(document.Key(name)).Public)

	result := must(verify.New(verify.Options{})).Verify(ctx, manifest, verify.Source{Domain: name})
	entry := result.Entries()[0]
	are[verify.Status](result.Snapshot().Status, entry.Verdict().Status)
	are[string](entry.Signer(), entry.Claimed().Identifier())

	are[bool](rules.Decide(policy.Input{Entry: entry, Now: time.Now()}).Allow)
}

// docs/library.md: the jobs of tlog and tlog/audit.
func _(visit func(index uint64, leaf []byte) error) {
	trusted, log := must(tlog.ParsePolicy(data)), tlog.Open(name, client)
	are[uint64](must(trusted.VerifyProof(data, manifest)).Index)
	are[error](log.Leaves(ctx, must(log.Checkpoint(ctx, trusted)), 0, visit))
	are[[]byte](must(log.Blob(ctx, must(tlog.ParseLeaf(data)).Manifest)))

	auditor := &audit.Auditor{Log: log, Policy: trusted}
	release := must(auditor.History(ctx, name)).Releases[0]
	report := must(auditor.Monitor(ctx, names, audit.MonitorOptions{HTTPClient: client}))
	are[[]audit.Change](release.Changes)
	are[[]audit.Alert](release.Alerts, report.Alerts)
	are[audit.Code](report.Alerts[0].Code)
}

// docs/library.md: forgetting a publisher.
func _() {
	are[[]string](must(new(gate.State).Forget(ctx, name)))
}
