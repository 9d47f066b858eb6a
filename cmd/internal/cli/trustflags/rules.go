package trustflags

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/policy"
)

// PublisherOf returns the domain at which such an identifier is looked up.
func PublisherOf(identifier string) (string, error) {
	publisher, err := catalog.Publisher(identifier)
	if err != nil {
		return "", problem.BadInput.Errorf("%s: %w", identifier, err).
			WithHint("an ID looks like urn:air:corp.example:policy; for a file of that name, write ./ before it")
	}
	return publisher, nil
}

// CheckLockIsFile is for the commands that write a lock.
func CheckLockIsFile(value string) error {
	if !identity.IsURN(value) {
		return nil
	}
	return problem.BadInput.Errorf("--lock %s is a published lock, and this command edits a file", value).
		WithHint("name the lock's file in its publisher's repository; then run ardsign add and ardsign release there")
}

// published follows those of the policy and the lock that are identifiers. It has an item for each publisher.
type published []*watch.Settings

// lookUp asks the publishers once. With a refresh of zero that is all, and no earlier evidence stands in.
func (f *Flags) lookUp(
	ctx context.Context, opts gate.Options, refresh time.Duration, warn func(string),
) (published, error) {
	if identity.IsURN(f.Policy) && f.Policy == f.Lock {
		return nil, problem.BadInput.Errorf("--policy and --lock are both %s", f.Policy)
	}
	if refresh == 0 {
		opts.Grace = 0
	}
	var err error
	if opts.Lock, err = f.lockOnPublisher(); err != nil {
		return nil, err
	}
	byPublisher := map[string]map[string]func([]byte) error{}
	for value, parse := range map[string]func([]byte) error{f.Policy: checkPolicy, f.Lock: checkLock} {
		if !identity.IsURN(value) {
			continue
		}
		publisher, err := PublisherOf(value)
		if err != nil {
			return nil, err
		}
		if byPublisher[publisher] == nil {
			byPublisher[publisher] = map[string]func([]byte) error{}
		}
		byPublisher[publisher][value] = parse
	}

	var p published
	for _, publisher := range slices.Sorted(maps.Keys(byPublisher)) {
		opts.Settings = byPublisher[publisher]
		settings, err := watch.NewSettings(opts, publisher, refresh, warn)
		if err != nil {
			return nil, err
		}
		p = append(p, settings)
	}
	parallel.Each(len(p), parallel.Network, func(i int) { p[i].LookUp(ctx) })
	return p, ctx.Err()
}

// lockOnPublisher returns the lock that may approve the keys of a published policy's publisher, or nil.
// A lock that is published itself comes too late for that.
func (f *Flags) lockOnPublisher() (*policy.Lock, error) {
	if !identity.IsURN(f.Policy) || f.Lock == "" || identity.IsURN(f.Lock) {
		return nil, nil
	}
	return limit.ParseFile(limit.Lock, f.Lock, policy.ParseLock)
}

func checkPolicy(data []byte) error {
	_, err := policy.Parse(data)
	return err
}

func checkLock(data []byte) error {
	_, err := policy.ParseLock(data)
	return err
}

// A release is what the publishers offer at one moment.
type release struct {
	artifacts map[string][]byte
	// digests names all the artifacts.
	digests string
	// doubt says why they are in their grace, and err why there are none.
	doubt string
	err   error
}

func (p published) current() release {
	r := release{artifacts: map[string][]byte{}}
	for _, settings := range p {
		entries, err := settings.Current()
		if err != nil {
			return release{err: err}
		}
		for _, e := range entries {
			r.artifacts[e.Identifier] = e.Artifact
			r.digests += string(e.Digest) + " "
		}
		r.doubt = cmp.Or(r.doubt, settings.Doubt())
	}
	return r
}

const defaultPolicy = "{version: 1, rules: [{name: signed-or-approved}]}"

// readRules returns the policy and, if one is named, the lock: each from its file, or from r.
func (f *Flags) readRules(files limit.Files, r release) (rules *policy.Policy, _ *policy.Lock, err error) {
	switch {
	case r.err != nil:
		return nil, nil, r.err
	case f.Policy == "":
		rules, err = policy.Parse([]byte(defaultPolicy))
	case identity.IsURN(f.Policy):
		rules, err = policy.Parse(r.artifacts[f.Policy])
	default:
		rules, err = limit.ParseFileIn(files, limit.Policy, f.Policy, policy.Parse)
	}
	if err != nil || f.Lock == "" {
		return rules, nil, err
	}
	if identity.IsURN(f.Lock) {
		lock, err := policy.ParseLock(r.artifacts[f.Lock])
		return rules, lock, err
	}
	lock, err := limit.ParseFileIn(files, limit.Lock, f.Lock, policy.ParseLock)
	return rules, lock, err
}
