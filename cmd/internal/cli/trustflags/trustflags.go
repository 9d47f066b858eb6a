// Package trustflags holds the flags of every command that judges entries as a
// consumer does, and turns them into the options of package gate.
package trustflags

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/provenance"
)

// Flags are the values as the user typed them.
type Flags struct {
	AllowUnpinned bool
	ValidFor      time.Duration
	MaxSigners    int
	DNS           DNS
	AllRoutes     bool
	State         string
	Log           string
	Grace         time.Duration

	// These are set by [Flags.RegisterPolicy].
	Vars         []string
	Policy       string
	Lock         string
	SigstoreRoot string
	// HasDefaultPolicy has whatever is signed or approved allowed, if no policy is named.
	HasDefaultPolicy bool

	// Artifacts is set by [Flags.Options]. It holds the policy and the lock that are published, by identifier.
	Artifacts map[string][]byte
	// edits is set for a command that goes on running.
	edits *Edits
}

// Register adds the flags that apply with or without a policy.
func (f *Flags) Register(fs *pflag.FlagSet) {
	fs.BoolVar(&f.AllowUnpinned, "allow-unpinned", false,
		"accept an entry whose url is signed, though its artifact is not pinned")
	netflags.DurationVar(fs, &f.ValidFor, "valid-for", 0, "fail a signature that lapses within this `DURATION`")
	fs.IntVar(&f.MaxSigners, "max-signers", limit.Signers.Max, "resolve at most `N` DIDs for one manifest")
	f.DNS.Register(fs)
	fs.BoolVar(&f.AllRoutes, "all-routes", false, "read every route of a domain, and join the entries")
	RegisterState(fs, &f.State)
	netflags.NonEmptyVar(fs, &f.Log, "log", "learn of newer releases and withdrawals from the log at `DIR|URL`")
	RegisterGrace(fs, &f.Grace)
}

// RegisterGrace adds --grace.
func RegisterGrace(fs *pflag.FlagSet, value *time.Duration) {
	netflags.DurationVar(fs, value, "grace", time.Hour,
		"put up with a stale or unreachable source for this `DURATION`; 0 for not at all")
}

// RegisterVars adds --var, for a command that reads endpoints from cards.
func (f *Flags) RegisterVars(fs *pflag.FlagSet) {
	fs.StringArrayVar(&f.Vars, "var", nil, "fill a variable of a card's URL or arguments: `[ID=]NAME=VALUE`")
}

// RegisterRules adds --policy and --lock.
func (f *Flags) RegisterRules(fs *pflag.FlagSet) {
	netflags.NonEmptyVar(fs, &f.Policy, "policy", "apply this policy, a file or a published entry: `FILE|ID`")
	netflags.NonEmptyVar(fs, &f.Lock, "lock", "go by the approvals in this lock, which ardsign pin writes: `FILE|ID`")
}

// RegisterPolicy adds the flags of a command that decides.
func (f *Flags) RegisterPolicy(fs *pflag.FlagSet) {
	f.RegisterRules(fs)
	f.RegisterVars(fs)
	netflags.NonEmptyVar(fs, &f.SigstoreRoot, "sigstore-root",
		"verify provenance against the trusted roots in `FILE` (default Sigstore's public root)")
}

// Options reads the files that the flags name, and those of the network's flags. It looks up a policy or a lock
// that is an identifier. warn is told of that lookup, and once if the default state cannot be written.
func (f *Flags) Options(ctx context.Context, net *netflags.Flags, warn func(message string)) (gate.Options, error) {
	env, err := net.Open()
	if err != nil {
		return gate.Options{}, err
	}
	dns := f.DNS.Options(net.Offline)
	opts := gate.Options{
		Verify:    env.Verify,
		Log:       env.Log,
		DNS:       dns.DNS,
		DNSServer: dns.DNSServer,
		AllRoutes: f.AllRoutes,
		Grace:     f.Grace,
	}
	opts.Verify.AllowUnpinned = f.AllowUnpinned
	opts.Verify.ValidFor = f.ValidFor
	opts.Verify.MaxSigners = f.MaxSigners
	if opts.Vars, err = ParseVars(f.Vars); err != nil {
		return gate.Options{}, err
	}
	if f.Log != "" {
		if opts.Releases, err = netflags.OpenLog(f.Log, env.Client); err != nil {
			return gate.Options{}, err
		}
	}
	if opts.State, err = f.openState(net, warn); err != nil {
		return gate.Options{}, err
	}
	if f.Policy == "" && !f.HasDefaultPolicy {
		return opts, nil
	}
	if opts.Provenance, err = f.openProvenance(env, net.Files); err != nil {
		return gate.Options{}, err
	}
	if f.edits != nil {
		opts.Policy, opts.Lock, err = f.edits.start(ctx, opts, warn)
		return opts, err
	}
	published, err := f.lookUp(ctx, opts, 0, warn)
	if err != nil {
		return gate.Options{}, err
	}
	current := published.current()
	f.Artifacts = current.artifacts
	opts.Policy, opts.Lock, err = f.readRules(net.Files, current)
	return opts, err
}

// openProvenance makes no request: the default root is fetched when a rule first needs it.
func (f *Flags) openProvenance(env *netflags.Env, files limit.Files) (gate.ProvenanceVerifier, error) {
	opts := provenance.Options{HTTPClient: env.Client}
	if f.SigstoreRoot == "" {
		return provenance.New(opts)
	}
	var err error
	if opts.TrustedRoot, err = limit.SigstoreRoot.ReadFileIn(files, f.SigstoreRoot); err != nil {
		return nil, err
	}
	verifier, err := provenance.New(opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.SigstoreRoot, err)
	}
	return verifier, nil
}
