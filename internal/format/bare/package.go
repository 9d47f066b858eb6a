package bare

import (
	"cmp"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
)

// An Ecosystem is the type of a package URL.
type Ecosystem string

// The ecosystems whose runners are known.
const (
	NPM    Ecosystem = "npm"
	PyPI   Ecosystem = "pypi"
	Docker Ecosystem = "docker"
)

// A Package is what a runner such as npx fetches and starts.
type Package struct {
	Ecosystem Ecosystem
	// Name is "" if the command names the package by a URL, or has an option that is not understood.
	Name string
	// Version is as the command has it: exact, a tag, a range or "".
	Version string

	runner *runner
	// at is the place in the command of the argument that ends with spec.
	at   int
	spec string
	// options are those of the runner that say where to look for the package.
	options []string
}

// PackageOf returns the package that a command fetches, if its program is a known runner.
func PackageOf(command []string) (Package, bool) {
	start := 0
	if len(command) > 2 && programName(command[0]) == "cmd" && strings.EqualFold(command[1], "/c") {
		start = 2 // how Windows starts npx
	}
	r := runnerOf(command[start:])
	if r == nil {
		return Package{}, false
	}
	p := r.read(command, start+len(r.words))
	if isLocalPath(p.spec) {
		return Package{}, false
	}
	p.Name, p.Version = r.ecosystem.split(p.spec)
	return p, true
}

// URL returns the package URL without a version, or "" if the package has no name.
func (p Package) URL() string { return p.Ecosystem.url(p.Name) }

// String names the package for a person.
func (p Package) String() string {
	return cmp.Or(p.URL(), "what "+strings.Join(p.runner.words, " ")+" fetches")
}

var (
	exactNPM  = lazy.Regexp(`^\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$`)
	exactTag  = lazy.Regexp(`^(v?\d[\w.!+-]*|sha256:[0-9a-f]{64})$`)
	commitRef = lazy.Regexp(`[@#][0-9a-f]{40}\b`)
)

// Floats reports whether the same command may fetch another release tomorrow.
func (p Package) Floats() bool {
	switch {
	case p.Name == "":
		return !commitRef().MatchString(p.spec)
	case p.Ecosystem == NPM:
		return !IsExactNPM(p.Version)
	}
	return !exactTag().MatchString(p.Version)
}

// IsExactNPM reports whether a version of an npm package is neither a tag nor a range.
func IsExactNPM(version string) bool { return exactNPM().MatchString(version) }

// CanBeHeld reports whether npm can tell the version that the command would run.
func (p Package) CanBeHeld() bool { return p.Name != "" && p.runner.asksNPM }

// View returns the command that asks npm for the versions which p's own command would accept.
func (p Package) View(command []string) []string {
	npm := "npm"
	if filepath.IsAbs(command[0]) && programName(command[0]) != "cmd" {
		npm = filepath.Join(filepath.Dir(command[0]), npm)
	}
	return append([]string{npm, "view", p.Name + "@" + cmp.Or(p.Version, "latest"), "version", "--json"}, p.options...)
}

// At returns the command that p was read from, with an exact version of an npm package.
func (p Package) At(command []string, version string) []string {
	exact := slices.Clone(command)
	exact[p.at] = strings.TrimSuffix(command[p.at], p.spec) + p.Name + "@" + version
	return exact
}

var specs = map[Ecosystem]func() *regexp.Regexp{
	NPM:    lazy.Regexp(`^((?:@\w[\w.-]*/)?\w[\w.-]*)(?:@[=v]?(\d[^:/]*)|@([^:/]*))?$`),
	PyPI:   lazy.Regexp(`^(\w[\w.-]*)(?:\[[\w,.-]*\])?(?:(?:==|@)([^:/]+)|([<>~!][^:/]*))?$`),
	Docker: lazy.Regexp(`^((?:[\w.-]+(?::\d+)?/)*[\w.-]+)(?:(?::[\w.-]+)?@(sha256:\w+)|:([\w.-]+))?$`),
}

// split returns "" for a name if spec is no name with an optional version.
func (e Ecosystem) split(spec string) (name, version string) {
	match := specs[e]().FindStringSubmatch(spec)
	if match == nil {
		return "", ""
	}
	return match[1], match[2] + match[3]
}

var pypiSeparators = lazy.Regexp(`[-_.]+`)

// url spells a name as the specification of package URLs does.
func (e Ecosystem) url(name string) string {
	switch {
	case name == "":
		return ""
	case e == NPM:
		name = strings.Replace(name, "@", "%40", 1)
	case e == PyPI:
		name = pypiSeparators().ReplaceAllString(strings.ToLower(name), "-")
	case e == Docker:
		name = strings.TrimPrefix(name, "library/")
	}
	return "pkg:" + string(e) + "/" + name
}

// SamePackageURL reports whether two package URLs differ only in their escapes.
func SamePackageURL(a, b string) bool {
	plainA, errA := url.PathUnescape(a)
	plainB, errB := url.PathUnescape(b)
	return errA == nil && errB == nil && plainA == plainB
}

// mayBe reports whether a package URL, with or without a version, could stand for p. An image may be in any registry.
func (p Package) mayBe(identifier string) bool {
	spec, isOfEcosystem := strings.CutPrefix(identifier, "pkg:"+string(p.Ecosystem)+"/")
	spec, _, _ = strings.Cut(spec, "?")
	spec, err := url.PathUnescape(spec)
	if !isOfEcosystem || err != nil {
		return false
	}
	name, version := spec, ""
	if at := strings.LastIndex(spec, "@"); at > 0 {
		name, version = spec[:at], spec[at+1:]
	}
	fold := func(name string) string {
		if p.Ecosystem == Docker {
			name = imageRegistry().ReplaceAllString(name, "")
		}
		return p.Ecosystem.url(strings.ToLower(name))
	}
	return fold(name) == fold(p.Name) && (version == "" || version == p.Version || p.Floats())
}

var imageRegistry = lazy.Regexp(`^[^/]*[.:][^/]*/`)

// mentionedPackages returns each word that follows a runner's name anywhere in a command, as a package.
func mentionedPackages(command []string) (packages []Package) {
	words := strings.FieldsFunc(strings.Join(command, " "), func(r rune) bool {
		return strings.ContainsRune(" \t\n;&|'\"", r)
	})
	var r *runner
	for i, word := range words {
		if strings.HasPrefix(word, "-") {
			_, word, _ = strings.Cut(word, "=")
		}
		if _, aliased, isAlias := strings.Cut(word, "npm:"); isAlias {
			word = aliased
		}
		if r != nil {
			name, version := r.ecosystem.split(word)
			packages = append(packages, Package{Ecosystem: r.ecosystem, Name: name, Version: version})
		}
		r = cmp.Or(runnerOf(words[i:]), r)
	}
	return packages
}
