// Package gate takes a Go agent, in one call, from a domain or a search to the
// entries that it may connect to. The commands decide through it too.
//
//	g, err := gate.New(gate.Options{Policy: p})
//	result, err := g.Resolve(ctx, "acme.example")
//	client := &http.Client{Transport: result.Transport()}
//
// The call finds the manifest, checks its log proof, verifies each entry,
// applies the policy, and only then fetches the artifacts of what is allowed.
// The transport reaches the endpoints in those artifacts and nothing else.
package gate

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate/internal/judge"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// Options configure a [Gate]. Only Policy is required.
type Options struct {
	Policy *policy.Policy
	// Lock holds approved unsigned entries and keys.
	Lock *policy.Lock
	// Log, if set, demands a proof from one of its logs for each manifest.
	Log *tlog.Policy
	// Verify holds the clock, the SPIFFE settings and the HTTP client, which
	// makes every request, those of [Result.Transport] included. By default DID
	// documents are remembered for five minutes.
	Verify verify.Options
	// DNS adds SVCB records to the routes of discovery. DNSServer is a
	// host:port to ask in place of the system's resolver.
	DNS       bool
	DNSServer string
	// AllRoutes reads every route of a domain, and not only the first that has a manifest.
	AllRoutes bool

	// State refuses a manifest that is older than one seen before, an entry that
	// one of them withdrew, and a key that the publisher's known log does not vouch
	// for. Without one, a Gate or a [Tracker] remembers in memory.
	State *State
	// Releases, if set, is a log that tells of newer releases on a first visit. It needs
	// Log. A release that it replaced less than Grace ago still passes.
	Releases *tlog.Reader
	// Grace is also how long a [Tracker] rides out an outage.
	Grace time.Duration

	// Provenance verifies the Sigstore bundles that a policy asks for. Without
	// it, no rule that requires provenance is met.
	Provenance ProvenanceVerifier

	// Vars fills the variables of cards' URLs and arguments. It holds values by identifier, and then by name.
	// Those under "" are for the one entry or publisher that a call names, and fail a call that names several.
	Vars map[string]map[string]string

	// Keep picks the allowed entries whose Artifact and ToolLists are wanted.
	// Nil picks all.
	Keep func(*catalog.Entry) bool
	// Settings is set by the commands, for a [Tracker] of one publisher's policy and lock. It holds,
	// by identifier, the function that parses the artifact. The entries are allowed together or not at
	// all, each only at its newest version, and the last good ones outlast a broken release by Grace.
	Settings map[string]func(artifact []byte) error
	// AllAttestations also fetches those of an allowed entry that no rule needs,
	// so that [Entry.Attestations] is complete.
	AllAttestations bool
	// Progress, if set, is called from several goroutines as the work goes on.
	Progress func(done, total int)
}

// A ProvenanceVerifier is implemented by package provenance, which is kept
// apart because it links much that a gate does not otherwise need.
type ProvenanceVerifier interface {
	// Verify checks a Sigstore bundle that is about one of subjects, and returns who built that.
	Verify(ctx context.Context, bundle []byte, subjects []catalog.Digest) (policy.Build, error)
}

// rules returns the settings of the judge.
func (o Options) rules() (judge.Rules, error) {
	if o.Releases != nil && o.Log == nil {
		return judge.Rules{}, problem.BadInput.Errorf("nothing says which log to trust").
			WithHint("give its key with %s", option.Log)
	}
	c := judge.Rules{
		Verify:   o.Verify,
		Discover: discover.Options{DNS: o.DNS, DNSServer: o.DNSServer, AllRoutes: o.AllRoutes},
		Log:      o.Log,
		Releases: o.Releases,
		Grace:    o.Grace,
		Policy:   o.Policy,
		Lock:     o.Lock,
		Vars:     o.Vars,
		Keep:     o.Keep,
		Settings: o.Settings,
		Progress: o.Progress,

		AllAttestations: o.AllAttestations,
	}
	if c.Keep == nil {
		c.Keep = func(*catalog.Entry) bool { return true }
	}
	if o.State != nil {
		c.State = o.State.open()
	}
	if o.Provenance != nil {
		c.Provenance = o.Provenance.Verify
	}
	return c, nil
}

func (o Options) rulesWithPolicy() (judge.Rules, error) {
	if o.Policy == nil {
		return judge.Rules{}, errors.New("a gate needs a policy")
	}
	return o.rules()
}

// A Gate is safe for concurrent use.
type Gate struct{ judge *judge.Judge }

// New returns a Gate.
func New(opts Options) (*Gate, error) {
	opts.State = cmp.Or(opts.State, new(State))
	rules, err := opts.rulesWithPolicy()
	if err != nil {
		return nil, err
	}
	j, err := judge.New(rules)
	if err != nil {
		return nil, err
	}
	return &Gate{j}, nil
}

// A Source is where to find a manifest.
type Source struct {
	// Name is a domain or an https URL. With Manifest, it is only what to call that.
	// A URL's query may hold a token, so results and reports have the Name without it.
	Name string
	// Manifest, if set, is judged as it is, such as one read from a file.
	Manifest *catalog.Manifest
	// Reload, if set, reads Manifest again at each refresh of a [Tracker].
	Reload func(context.Context) (*catalog.Manifest, error)
	// Proof, if set, reads the log proof in place of the one that is served
	// beside the manifest. An error that wraps fs.ErrNotExist says that there is none.
	Proof func(context.Context) ([]byte, error)
	// Bare is set by the commands, if Manifest stands for a URL or a command that their user typed.
	Bare *bare.Server
}

// Resolve judges the manifest of a domain, or the one at an https URL. It
// fails if there is no readable manifest; a refused entry is no error.
func (g *Gate) Resolve(ctx context.Context, source string) (*Result, error) {
	return g.Decide(ctx, Source{Name: source})
}

// Decide is [Gate.Resolve] for several sources, all at once and under one
// budget. One that is down is named in the warnings, and makes the Result
// incomplete. It fails only if that is true of all.
func (g *Gate) Decide(ctx context.Context, sources ...Source) (*Result, error) {
	report, err := run(ctx, g.judge, sources)
	if err != nil {
		return nil, err
	}
	return g.result(report), nil
}

// Verify makes every check on sources, as [Gate.Decide] finds them, and allows
// nothing. It uses neither the policy nor the lock of opts.
func Verify(ctx context.Context, opts Options, sources ...Source) (*Report, error) {
	opts.Policy, opts.Lock = nil, nil
	rules, err := opts.rules()
	if err != nil {
		return nil, err
	}
	j, err := judge.New(rules)
	if err != nil {
		return nil, err
	}
	report, err := run(ctx, j, sources)
	if err != nil {
		return nil, err
	}
	return newReport(j, report), nil
}

// run judges each distinct source, and fails if none has a manifest.
func run(ctx context.Context, j *judge.Judge, sources []Source) (*judge.Report, error) {
	if len(sources) == 0 {
		return nil, problem.BadInput.Errorf("there is no source")
	}
	report, err := j.Run(ctx, distinctSources(sources)...)
	if err != nil {
		return nil, err
	}

	var failures []error
	for _, evidence := range report.Sources {
		if evidence.Err == nil {
			return report, nil
		}
		failures = append(failures, evidence.Err)
	}
	if len(failures) == 1 {
		return nil, failures[0]
	}
	return nil, errors.Join(failures...)
}

func distinctSources(sources []Source) []judge.Source {
	var distinct []judge.Source
	named := map[string]bool{}
	for _, src := range sources {
		if src.Manifest != nil || !named[src.Name] {
			distinct = append(distinct, judge.Source{
				Name: src.Name, Manifest: src.Manifest, Reload: src.Reload, Proof: src.Proof, Bare: src.Bare,
			})
		}
		named[src.Name] = true
	}
	return distinct
}
