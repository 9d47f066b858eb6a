package card

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// An ecosystem is a kind of package that can be started.
type ecosystem struct {
	// runner returns the command line up to the package's own arguments.
	runner func(name, version string, environment []string) ([]string, error)
	// brand is the name in the default registry's domain.
	brand string
}

var ecosystems = map[string]ecosystem{"npm": {npx, "npmjs"}, "pypi": {uvx, "pypi"}, "oci": {docker, "docker"}}

// readPackages sets the command of the first package that can be started, or says why the first cannot.
func (c *Card) readPackages(packages jsondoc.Value, u user) {
	var first error
	for p := range packages.Elements() {
		var err error
		c.Command, c.Environment, err = u.command(p)
		if err == nil {
			return
		}
		if first == nil {
			first = fmt.Errorf("the package %s cannot be started: %w", quote(p.Get("identifier").Text()), err)
		}
	}
	if first != nil {
		c.Problem += "; " + first.Error()
	}
}

// command returns what starts a package, and the environment variables that it requires.
// The runner and its options are ours: runtimeHint and runtimeArguments could name any program.
func (u user) command(p jsondoc.Value) (command, required []string, err error) {
	kind := spelledText(p, "registryType")
	eco, isKnown := ecosystems[strings.ToLower(kind)]
	if !isKnown {
		return nil, nil, fmt.Errorf("its registryType is %s, and not npm, pypi or oci", quote(kind))
	}
	if transport := transportName(p.Get("transport")); transport != "" && foldTransport(transport) != "stdio" {
		return nil, nil, fmt.Errorf("its transport is %s, and not stdio", quote(transport))
	}
	// The runner asks the default registry, where the same name may be a stranger's. An image's name may say its own.
	name, registry := p.Get("identifier").Text(), spelledText(p, "registryBaseUrl")
	if registry != "" && !eco.isDefault(registry) && !strings.HasPrefix(name, origin.SiteOf(registry)+"/") {
		return nil, nil, fmt.Errorf("it is in the registry %s, and not in the default one", quote(registry))
	}
	named, required, err := environmentOf(p)
	if err != nil {
		return nil, nil, err
	}
	command, err = eco.runner(name, p.Get("version").Text(), named)
	if err != nil {
		return nil, nil, err
	}
	arguments, err := u.arguments(spelled(p, "packageArguments"))
	if err != nil {
		return nil, nil, err
	}
	return append(command, arguments...), required, nil
}

// isDefault needs no exact match: a publisher that imitates the default registry only has its package looked for there.
func (e ecosystem) isDefault(registry string) bool {
	labels := strings.Split(origin.SiteOf(registry), ".")
	return len(labels) > 1 && labels[len(labels)-2] == e.brand && labels[0] != "test"
}

var environmentName = lazy.Regexp(`^[A-Za-z_]\w*$`)

// environmentOf returns the names of a package's environment variables, and of those that it
// requires. Their values are never read: one such as NODE_OPTIONS would steer the runner.
func environmentOf(p jsondoc.Value) (named, required []string, err error) {
	for variable := range spelled(p, "environmentVariables").Elements() {
		name := variable.Get("name").Text()
		if !environmentName().MatchString(name) {
			return nil, nil, fmt.Errorf("%s is no name of an environment variable", quote(name))
		}
		named = append(named, name)
		if isRequired(variable) {
			required = append(required, name)
		}
	}
	return named, required, nil
}

// No name starts with "-" or ".", or has room for a URL, a path or a second version.
var (
	npmName = lazy.Regexp(`^(@[a-z0-9][\w.-]*/)?[A-Za-z0-9][\w.-]*$`)
	// npm takes a version that it cannot parse, such as one with a huge number, for a tag.
	npmVersion = lazy.Regexp(`^(0|[1-9]\d{0,14})(\.(0|[1-9]\d{0,14})){2}(-[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*)?$`)
	// npm takes a name or a version with such an end for a file.
	npmArchive = lazy.Regexp(`(?i)\.(tgz|tar|tar.gz)$`)

	pythonName    = lazy.Regexp(`^[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?$`)
	pythonVersion = lazy.Regexp(`^(\d+!)?\d+(\.\d+)*([.-]?(a|b|rc|alpha|beta)\.?\d+)?(\.post\d+)?(\.dev\d+)?$`)

	imageRegistry = lazy.Regexp(`^[a-z0-9][a-z0-9.-]*(:\d+)?/`)
	imageName     = lazy.Regexp(`^[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*$`)
	// By custom a tag such as 1 or 1.2 moves to each new release.
	imageTag = lazy.Regexp(`^v?\d+\.\d+\.\d+[\w.-]*$`)
)

var errPackageName = errors.New("that is not a package's name")

func inexact(version string) error { return fmt.Errorf("%s is not one exact version", quote(version)) }

func npx(name, version string, _ []string) ([]string, error) {
	const maxVersion = 256 // npm's
	if !npmName().MatchString(name) || npmArchive().MatchString(name) {
		return nil, errPackageName
	}
	if !npmVersion().MatchString(version) || npmArchive().MatchString(version) || len(version) > maxVersion {
		return nil, inexact(version)
	}
	return []string{"npx", "-y", name + "@" + version}, nil
}

func uvx(name, version string, _ []string) ([]string, error) {
	if !pythonName().MatchString(name) {
		return nil, errPackageName
	}
	if !pythonVersion().MatchString(version) {
		return nil, inexact(version)
	}
	return []string{"uvx", name + "==" + version}, nil
}

func docker(image, version string, environment []string) ([]string, error) {
	reference, digest, hasDigest := strings.Cut(image, "@")
	reference = imageRegistry().ReplaceAllString(reference, "")
	name, tag, hasTag := strings.Cut(reference, ":")
	if !imageName().MatchString(name) {
		return nil, errPackageName
	}
	if hasDigest {
		if _, err := catalog.ParseDigest(digest); err != nil {
			return nil, inexact(digest)
		}
	} else if !hasTag {
		image, tag = image+":"+version, version
	}
	if !hasDigest && !imageTag().MatchString(tag) {
		return nil, inexact(tag)
	}

	command := []string{"docker", "run", "-i", "--rm"}
	for _, variable := range environment {
		command = append(command, "-e", variable)
	}
	return append(command, image), nil
}

// arguments returns a package's own. One that lacks a value is left out, unless it is required.
func (u user) arguments(list jsondoc.Value) ([]string, error) {
	var arguments []string
	size := 0
	for argument := range list.Elements() {
		words, err := u.argument(argument)
		if unfilled, ok := errors.AsType[unfilledError](err); ok && !unfilled.isRequired && !isRequired(argument) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, word := range words {
			size += len(word) + 1
		}
		if err := limit.Arguments.Check(int64(size)); err != nil {
			return nil, fmt.Errorf("it is %w", err)
		}
		arguments = append(arguments, words...)
	}
	return arguments, nil
}

// argument returns the one or two words of an argument. A user knows it by its valueHint, or its name without dashes.
func (u user) argument(argument jsondoc.Value) ([]string, error) {
	if !argument.IsObject() {
		return nil, fmt.Errorf("an argument is %s, not an object", argument.Kind())
	}
	var words []string
	flag := argument.Get("name").Text()
	if flag != "" && argument.Get("type").Text() != "positional" {
		words = []string{flag}
		if !slices.ContainsFunc(signsOfValue, func(name string) bool { return spelled(argument, name) != jsondoc.Absent }) {
			return words, nil
		}
	}

	in := readInput(cmp.Or(spelledText(argument, "valueHint"), strings.TrimLeft(flag, "-")), argument)
	value, _, err := u.valueOf(in)
	if err == nil && in.value.IsString() {
		variables := variablesOf(argument)
		value, err = expand(value, limit.Arguments, func(name, _, _ string) (string, error) {
			variable, isDeclared := variables[name]
			if !isDeclared {
				return "{" + name + "}", nil // as server.json has it, so that an argument may hold JSON
			}
			variable.secret = variable.secret || in.secret
			filling, _, err := u.valueOf(variable)
			return filling, err
		})
	}
	return append(words, value), err
}

// signsOfValue are the members that show a named argument to take a value. Without any it is a switch.
var signsOfValue = []string{"value", "default", "choices", "format", "valueHint", "placeholder", "description"}
