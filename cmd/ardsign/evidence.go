package main

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/trustflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/version"
	"github.com/ardsign/ardsign/cmd/internal/evidence"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog/audit"
)

// addEvidenceFlag adds --evidence.
func (a *app) addEvidenceFlag(cmd *cobra.Command) {
	netflags.NonEmptyVar(cmd.Flags(), &a.evidencePath, "evidence",
		"also write the report, and all that it rests on, to the zip `FILE` for ardsign replay")
}

// beginEvidence starts to record, under --evidence. It comes before any flag's file is read. Call done last.
func (a *app) beginEvidence(ctx context.Context, command evidence.Command) (_ context.Context, done func(), err error) {
	if a.evidencePath == "" {
		return ctx, func() {}, nil
	}
	a.recorder, err = evidence.NewRecorder(a.evidencePath)
	if err != nil {
		return nil, nil, err
	}
	a.recorder.Command, a.net.Files = command, a.recorder
	return a.recorder.Begin(ctx), a.endEvidence, nil
}

// endEvidence says so if the run has left no evidence, lest an earlier file be taken for it.
func (a *app) endEvidence() {
	a.recorder.Close()
	if !a.recorder.IsSaved {
		a.warnf("no evidence of this run is written to %s", a.evidencePath)
	}
}

// stopClock has a recorded run judge all as of one moment, since its replay can do no other.
func (a *app) stopClock(now func() time.Time) func() time.Time {
	if a.recorder == nil {
		return now
	}
	moment := now().UTC().Round(0)
	a.recorder.Time, a.recorder.Recorded = moment, time.Now().UTC().Truncate(time.Second)
	return func() time.Time { return moment }
}

// saveEvidence adds the network's flags to the evidence, and writes its file.
func (a *app) saveEvidence(report func(io.Writer) error) error {
	r, net := a.recorder, &a.net
	r.Tool, r.At, r.FromFiles = version.String(), net.At, net.Offline || len(net.Maps)+len(net.DIDDocs) > 0
	r.SPIFFEIDs, r.AllowPrivate = net.SPIFFEIDs, net.AllowPrivate
	r.LogPolicy, r.LogVKey = r.Include("log-policy.txt", net.LogPolicy), r.Include("log.vkey", net.LogVKey)
	for i, path := range net.DIDDocs {
		r.DIDDocs = append(r.DIDDocs, r.Include(fmt.Sprintf("did-%d.json", i+1), path))
	}
	digest, err := r.Save(report)
	if err != nil {
		return fmt.Errorf("--evidence: %w", err)
	}
	a.notef("wrote %s; keep its digest apart from it: %s", a.evidencePath, digest)
	return nil
}

// recordedNetFlags returns the flags that saveEvidence noted. Files come from f, and no request leaves the process.
func recordedNetFlags(f *evidence.File) netflags.Flags {
	return netflags.Flags{
		Files: f, Offline: true, At: f.At, SPIFFEIDs: f.SPIFFEIDs, AllowPrivate: f.AllowPrivate,
		LogPolicy: f.LogPolicy, LogVKey: f.LogVKey, DIDDocs: f.DIDDocs,
	}
}

// saveReport writes the evidence of verify or filter, if that is asked for.
func (c *consumer) saveReport(report *gate.Report, opts gate.Options, sources []gate.Source) error {
	r, trust := c.recorder, &c.trust
	if r == nil {
		return nil
	}
	for _, src := range sources {
		r.AddSource(src.Name, src.Manifest, src.Proof != nil)
	}
	for identifier, artifact := range trust.Artifacts {
		r.Hold(identifier, artifact)
	}
	r.Policy, r.Lock = r.Include("policy.yaml", trust.Policy), r.Include("ard.lock", trust.Lock)
	r.SigstoreRoot = r.Include("sigstore-root.json", trust.SigstoreRoot)
	r.Log, r.MaxSigners, r.Vars = trust.Log, trust.MaxSigners, trust.Vars
	r.Grace, r.ValidFor = evidence.Span(trust.Grace), evidence.Span(trust.ValidFor)
	r.AllowUnpinned, r.AllRoutes, r.DNS, r.State = trust.AllowUnpinned, trust.AllRoutes, opts.DNS, opts.State != nil
	return c.saveEvidence(report.WriteJSON)
}

// recordedOptions returns those of the run that saveReport noted.
func recordedOptions(ctx context.Context, f *evidence.File) (gate.Options, error) {
	net := recordedNetFlags(f)
	trust := trustflags.Flags{
		Policy: f.Policy, Lock: f.Lock, SigstoreRoot: f.SigstoreRoot, Log: f.Log, MaxSigners: f.MaxSigners,
		Grace: time.Duration(f.Grace), ValidFor: time.Duration(f.ValidFor),
		AllowUnpinned: f.AllowUnpinned, AllRoutes: f.AllRoutes, Vars: f.Vars,
	}
	opts, err := trust.Options(ctx, &net, func(string) {}) // offline, it opens no state and has nothing to warn of
	if err != nil {
		return opts, err
	}
	opts.Verify.Now = func() time.Time { return f.Time }
	opts.Verify.SPIFFEBundles = keptBundles(opts.Verify.SPIFFEBundles)
	opts.DNS, opts.DNSServer = f.DNS, "evidence.invalid" // a server is named, so that this machine's are not looked for
	if f.State {
		opts.State = new(gate.State)
	}
	return opts, nil
}

// recordedSources returns those that saveReport noted.
func recordedSources(f *evidence.File) ([]gate.Source, error) {
	sources := make([]gate.Source, len(f.Sources))
	for i, recorded := range f.Sources {
		src := gate.Source{Name: recorded.Name}
		if recorded.Proof {
			src.Proof = keptProof(i, nil)
		}
		if recorded.Manifest != "" {
			data, err := f.ReadFile(limit.Manifest, recorded.Manifest)
			if err == nil {
				src.Manifest, err = catalog.Parse(data)
			}
			if err != nil {
				return nil, err
			}
		}
		sources[i] = src
	}
	return sources, nil
}

// saveHistory writes the evidence of history, if that is asked for.
func (r *historyRun) saveHistory(h audit.History) error {
	if r.recorder == nil {
		return nil
	}
	report, err := jsondoc.Pretty(h)
	if err != nil {
		return err
	}
	r.recorder.AddSource(h.Host, nil, false)
	r.recorder.Log, r.recorder.URL = r.log, r.url
	return r.saveEvidence(func(w io.Writer) error {
		_, err := w.Write(report)
		return err
	})
}

// recordedHistory returns the run that saveHistory noted.
func recordedHistory(a *app, f *evidence.File) *historyRun {
	a.net = recordedNetFlags(f)
	return &historyRun{auditRun: auditRun{app: a, log: f.Log}, url: f.URL}
}

type proofReader = func(context.Context) ([]byte, error)

// keptProof makes the proof file of the source at an index a part of the evidence.
func keptProof(index int, read proofReader) proofReader {
	return func(ctx context.Context) ([]byte, error) {
		name := fmt.Sprintf("proof:%d", index+1)
		return fetch.Kept(ctx, name, limit.Proof, func() ([]byte, error) { return read(ctx) })
	}
}

type bundleReader = func(ctx context.Context, trustDomain string) ([]*x509.Certificate, error)

// keptBundles makes the roots of each trust domain a part of the evidence, as a JSON list of
// certificates. That is null for an unknown domain, and empty for one that trusts nobody.
func keptBundles(read bundleReader) bundleReader {
	return func(ctx context.Context, domain string) ([]*x509.Certificate, error) {
		data, err := fetch.Kept(ctx, "spiffe:"+domain, limit.EvidenceRun, func() ([]byte, error) {
			roots, err := read(ctx, domain)
			if roots == nil {
				return []byte("null"), err
			}
			encoded := [][]byte{}
			for _, root := range roots {
				encoded = append(encoded, root.Raw)
			}
			return json.Marshal(encoded)
		})
		if err != nil {
			return nil, err
		}
		var encoded [][]byte
		if err := json.Unmarshal(data, &encoded); err != nil || encoded == nil {
			return nil, err
		}
		roots, err := x509.ParseCertificates(slices.Concat(encoded...))
		return append([]*x509.Certificate{}, roots...), err
	}
}
