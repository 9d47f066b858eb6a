package watch

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/npm"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/firstuse"
	"github.com/ardsign/ardsign/policy"
)

// A Bare is a server that has no entry, as it is in this process's folder.
type Bare struct {
	*bare.Server
	// Version is that of a package which does not float, or "".
	Version string
	// View is set for a package that floats and can be held. It asks npm for the newest version.
	View []string

	launch firstuse.Launch
	// key is that of its record, once a Watcher has looked it up.
	key firstuse.Key
}

// Locate looks whether the package of a server is installed.
func Locate(s *bare.Server) (*Bare, error) {
	b, folder := &Bare{Server: s}, ""
	// A shell sets these anew for each command.
	environment := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "_=") || strings.HasPrefix(setting, "OLDPWD=")
	})
	slices.Sort(environment)
	b.launch.Settings = text.Hash(append(environment, s.URL)...)
	here, err := os.Getwd()
	if err != nil && s.Command != nil {
		return nil, err
	}
	var installed npm.Installed
	if s.Package.CanBeHeld() && s.Package.Version == "" {
		installed = npm.Find(here, s.Package.Name)
	}
	switch {
	case installed.Project != "":
		b.Version, folder = installed.Version, installed.Project
	case s.Package.Name == "":
	case !s.Package.Floats():
		b.Version = s.Package.Version
	case s.Package.CanBeHeld():
		b.View = s.Package.View(s.Command)
	}
	if s.DependsOnFolder() {
		folder = here
	}
	b.launch.Command = text.Hash(string(s.Digest()), folder)
	return b, nil
}

// CommandAt returns the command, with a version in the place of one that floats.
func (b *Bare) CommandAt(version string) []string {
	if b.View == nil {
		return b.Command
	}
	return b.Package.At(b.Command, version)
}

func bareSource(s *bare.Server, version string) (gate.Source, error) {
	manifest, err := s.Manifest(version)
	return gate.Source{Name: s.Identifier, Manifest: manifest, Bare: s}, err
}

// judgeOnce returns a policy's refusal of a server at a version, or nil. It makes no request.
func judgeOnce(ctx context.Context, rules *policy.Policy, s *bare.Server, version string) (*gate.Refusal, error) {
	src, err := bareSource(s, version)
	if err != nil {
		return nil, err
	}
	g, err := gate.New(gate.Options{Policy: rules})
	if err != nil {
		return nil, err
	}
	result, err := g.Decide(ctx, src)
	if err != nil || len(result.Allowed) > 0 {
		return nil, err
	}
	return &result.Refused[0], nil
}

// reloadBare returns the manifest of the one server, with the version at which its package is held by now.
func (w *Watcher) reloadBare(ctx context.Context) (*catalog.Manifest, error) {
	b := w.opts.Bare
	version := w.heldVersion()
	if b.View == nil || version != "" || w.inForce().Lock != nil {
		return b.Manifest(version)
	}
	// Not even npm is run for a command that is denied at any version.
	refusal, err := judgeOnce(ctx, w.inForce().Policy, b.Server, "")
	if err != nil {
		return nil, err
	}
	if refusal != nil && (refusal.Reason == policy.Denied || refusal.Reason == policy.NoRuleMatches) {
		return b.Manifest("")
	}
	if err := w.holdVersion(ctx); err != nil {
		return nil, err
	}
	return b.Manifest(w.heldVersion())
}

// heldVersion returns the version of the one server's package, or "" if there is none yet.
func (w *Watcher) heldVersion() string {
	b, lock := w.opts.Bare, w.inForce().Lock
	switch {
	case b.View == nil:
		return b.Version
	case lock != nil:
		return lock.VersionOf(b.Server)
	}
	return w.state.Server(b.key).Version
}

// holdVersion resolves a package that floats, unless another command line holds it already.
func (w *Watcher) holdVersion(ctx context.Context) (err error) {
	b, version := w.opts.Bare, ""
	view := npm.Lasting(b.View)
	folder, _ := os.Getwd() // Locate has read it
	for _, other := range w.state.Servers() {
		if other.View != nil && slices.Equal(other.View[1:], view[1:]) && card.Newer(other.Version, version) {
			version = other.Version
		}
	}
	if version == "" {
		if version, err = npm.Newest(ctx, b.View, folder); err != nil {
			return err
		}
	}
	return w.editRecord(ctx, b.key, func(r *firstuse.Record) error {
		if r.Version == "" {
			r.Version, r.View, r.Folder = version, view, folder
		}
		return nil
	})
}
