package bare

import (
	"path"
	"slices"
	"strings"
)

// A runner is a program that fetches a package and starts it.
type runner struct {
	// words are the program's name and any subcommand.
	words     []string
	ecosystem Ecosystem
	// asksNPM says that the runner and npm share their settings.
	asksNPM bool
}

var runners = []*runner{
	{[]string{"npx"}, NPM, true},
	{[]string{"npm", "exec"}, NPM, true},
	{[]string{"pnpm", "dlx"}, NPM, false},
	{[]string{"pnpx"}, NPM, false},
	{[]string{"yarn", "dlx"}, NPM, false},
	{[]string{"bunx"}, NPM, false},
	{[]string{"bun", "x"}, NPM, false},
	{[]string{"uvx"}, PyPI, false},
	{[]string{"uv", "tool", "run"}, PyPI, false},
	{[]string{"pipx", "run"}, PyPI, false},
	{[]string{"docker", "run"}, Docker, false},
	{[]string{"docker", "container", "run"}, Docker, false},
	{[]string{"podman", "run"}, Docker, false},
}

// runnerOf returns the runner that a command starts with, or nil.
func runnerOf(command []string) *runner {
	for _, r := range runners {
		if len(command) < len(r.words) {
			continue
		}
		if programName(command[0]) == r.words[0] && slices.Equal(command[1:len(r.words)], r.words[1:]) {
			return r
		}
	}
	return nil
}

// programName returns a program's name without its folder, and without the ending that Windows gives it.
func programName(program string) string {
	name := path.Base(strings.ReplaceAll(program, `\`, "/"))
	if ending := strings.ToLower(path.Ext(name)); ending == ".exe" || ending == ".cmd" || ending == ".bat" {
		return strings.ToLower(name[:len(name)-len(ending)])
	}
	return name
}

// An optionSet holds the options of an ecosystem's runners that are understood, with spaces
// between them. Any other may take a value, or start other code, so the package is then unknown.
type optionSet struct {
	switches, valued string
	// naming options have the package as their value, and locating ones say where it is looked for.
	naming, locating string
}

var optionSets = map[Ecosystem]optionSet{
	NPM: {
		switches: "-y --yes --no -q --quiet -s --silent --no-install --prefer-online --prefer-offline --offline " +
			"--ignore-scripts --no-progress --no-update-notifier --no-audit --no-fund --legacy-peer-deps --bun",
		valued:   "--cache --loglevel --node-options",
		naming:   "-p --package",
		locating: "--registry --userconfig",
	},
	PyPI: {
		switches: "-q --quiet -v --verbose --isolated --offline --refresh -n --no-cache --no-progress --native-tls",
		valued:   "-p --python --env-file --directory --index --index-url --default-index --extra-index-url",
		naming:   "--from --spec",
	},
	Docker: {
		switches: "-i -t -it --interactive --tty --rm --init -q --quiet --read-only",
		valued: "-e --env --env-file -v --volume --mount --name --network --net -p --publish -w --workdir -u --user " +
			"--platform --pull --add-host -l --label -m --memory --cpus --cap-drop --security-opt --tmpfs",
	},
}

// read finds the package's spec in the arguments of a command, from a place on.
func (r *runner) read(command []string, from int) Package {
	set := optionSets[r.ecosystem]
	p := Package{Ecosystem: r.ecosystem, runner: r}
	unknown := p
	for i := from; i < len(command); i++ {
		option, value, hasValue := strings.Cut(command[i], "=")
		isIn := func(options string) bool { return slices.Contains(strings.Fields(options), option) }
		if !strings.HasPrefix(option, "-") {
			if p.spec == "" {
				p.at, p.spec = i, command[i]
			}
			return p
		}
		if option == "--offline" || option == "--prefer-offline" {
			p.options = append(p.options, option)
		}
		if option == "--" || isIn(set.switches) {
			continue
		}
		if !hasValue && i+1 < len(command) {
			i++
			value = command[i]
		}
		switch {
		case isIn(set.naming) && p.spec == "":
			p.at, p.spec = i, value
		case isIn(set.locating):
			p.options = append(p.options, option+"="+value)
		case !isIn(set.valued):
			return unknown
		}
	}
	return p
}
