package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A Launcher says how a client starts ardsign connect. It may do so in any
// folder, so every path is absolute.
type Launcher struct {
	// Program is the path of ardsign.
	Program string
	// Flags are those that make connect decide as this run did.
	Flags []string
	// ProtectFlags are those among them that protect hands on, in its order.
	ProtectFlags []string
	// Unrepeatable, if set, says why no flags make connect decide so.
	Unrepeatable error
	// Files holds the path of each source that is a file, by the source's name.
	Files map[string]string
	// URLs holds the other sources, as the user gave them.
	URLs []string
	// Config is the path of the --config file, if any. Listed holds its sources.
	Config string
	Listed []string
	// SharesCredential says that Config gives connect a credential for whichever entry it is asked for.
	SharesCredential bool
}

// A command is a server that the client starts.
type command struct {
	Type    string   `json:"type"`
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

// Connect returns "mcpServers" that each run ardsign connect. They name no
// version, so that a newly signed release takes effect.
func Connect(result *gate.Result, launcher Launcher) (Config, error) {
	if err := launcher.check(); err != nil {
		return Config{}, err
	}
	var c Config
	byName := map[string]command{}
	for _, s := range c.servers(result) {
		args, err := launcher.argsFor(s)
		if errors.Is(err, errExpandable) {
			c.leaveOut(s.Entry, err.Error())
			continue
		}
		if err != nil {
			return Config{}, err
		}
		byName[s.name] = command{Type: "stdio", Command: launcher.Program, Args: args}
		c.nameOtherEndpoints(s)
		c.warnIfLocal(s)
		for _, variable := range s.Environment {
			c.warnf(`%s requires the environment variable %s: set it under "env" of %s`, s.Identifier, variable, s.name)
		}
		endpointOrigin, _ := origin.Parse(s.endpoint.URL) // an endpoint is absolute
		c.askForHeaders(s.Entry, func(header string) string {
			return fmt.Sprintf("put its value in a variable, and add --header %s=VARIABLE --header-origin %s to the args of %s",
				header, endpointOrigin, s.name)
		})
	}
	c.Document = map[string]map[string]command{"mcpServers": byName}
	c.Size = len(byName)
	return c, nil
}

func (c *Config) warnIfLocal(s server) {
	if s.Command != nil {
		c.warnf("%s runs on this machine, with your rights: connect starts %q", s.Identifier, s.Command)
	}
}

// userOrQuery finds a user name, a password or a query in a URL.
var userOrQuery = regexp.MustCompile(`://([^/?#]*@|.*\?)`)

// check refuses a launcher that cannot be written into a configuration.
func (l Launcher) check() error {
	arguments := append([]string{l.Program, l.Config}, l.Flags...)
	for _, path := range l.Files {
		arguments = append(arguments, path)
	}
	return cmp.Or(l.Unrepeatable, checkArguments(arguments))
}

// checkArguments refuses what a client must not be given.
func checkArguments(arguments []string) error {
	for _, argument := range arguments {
		if userOrQuery.MatchString(argument) {
			return problem.BadInput.Errorf("a flag holds a URL with a user name or a query").
				WithHint("neither is written into a configuration, so give the URL without it")
		}
		if strings.Contains(argument, "${") {
			return problem.BadInput.Errorf("%s: a client would expand the ${…} in it", argument).
				WithHint("use a path or a value without one")
		}
	}
	return nil
}

// isLiteral reports whether every client passes s on as it is. They expand
// $NAME and ${NAME} from the environment, and have no common way to escape them.
func isLiteral(s string) bool {
	return !strings.ContainsAny(s, "$`") && text.Safe(s) == s
}

// sourceFlag returns the flag that leads connect to e's source, or none if that is e's publisher.
func (l Launcher) sourceFlag(e gate.Entry) ([]string, error) {
	publisher, _ := catalog.Publisher(e.Identifier) // "" if it has none
	switch {
	case l.Files[e.Source] != "":
		return []string{"--source", l.Files[e.Source]}, nil
	case e.Source == publisher:
		return nil, nil
	case !strings.Contains(e.Source, "://"):
		// A bare domain would name a file, if the client's folder has one so called.
		return []string{"--source", "https://" + e.Source}, nil
	}

	// e.Source lacks any query, which may hold a token. A client's configuration is shown and shared.
	flag := []string{"--source", e.Source}
	for _, url := range l.URLs {
		if !strings.HasPrefix(url, e.Source+"?") {
			continue
		}
		if !slices.Contains(l.Listed, url) {
			return nil, problem.BadInput.Errorf("%s has a query, which is not written into a configuration", e.Source).
				WithHint("list it under sources in a file, and give that with --config: connect then reads it there")
		}
		if l.SharesCredential {
			return nil, problem.BadInput.Errorf("connect must read %s, and would send its credential to any server", l.Config).
				WithHint("write each header there as ID=NAME=VARIABLE, each var as ID=NAME=VALUE, " +
					"and each oauth-client with ID= in front")
		}
		flag = []string{"--config", l.Config}
	}
	return flag, nil
}

// varFlags needs no identifiers, since connect is for one entry.
func varFlags(values map[string]string) []string {
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		flags = append(flags, "--var", name+"="+values[name])
	}
	return flags
}

var errExpandable = errors.New("its identifier or its source holds a character that a client may expand or drop")

// argsFor returns the arguments that have the program connect to s.
func (l Launcher) argsFor(s server) ([]string, error) {
	source, err := l.sourceFlag(s.Entry)
	if err != nil {
		return nil, err
	}
	isExpandable := func(argument string) bool { return strings.Contains(argument, "://") && !isLiteral(argument) }
	if !isLiteral(s.Identifier) || slices.ContainsFunc(source, isExpandable) {
		return nil, errExpandable
	}
	vars := varFlags(s.Vars)
	if err := checkArguments(vars); err != nil {
		return nil, err
	}
	flags := slices.Concat(source, vars, l.Flags)
	if strings.HasPrefix(s.Identifier, "-") {
		return slices.Concat([]string{"connect"}, flags, []string{"--", s.Identifier}), nil
	}
	return slices.Concat([]string{"connect", s.Identifier}, flags), nil
}
