package protect

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/protect/document"
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/paths"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// Options say how connect is started.
type Options struct {
	// Program is the absolute path of ardsign.
	Program string
	Flags   []Flag
	// Defaults are for the servers of the user's own files that do not have such a flag yet.
	Defaults []Flag
}

// A Flag is passed on to each connect.
type Flag struct {
	// Name has its dashes.
	Name string
	// Value is absolute if it is a path. Any other value means the same on every machine.
	Value string
	// IsPersonal says that a project's servers lose nothing without it.
	IsPersonal bool
	// IsForURL says that a command has no use for it.
	IsForURL bool
}

// A launch is the options, as one file can hold them.
type launch struct {
	program         string
	isShared        bool
	flags, defaults []Flag
	// withheld names the flags that the file cannot hold.
	withheld []string
}

func (o Options) launchFor(path string) (launch, error) {
	how := launch{program: o.Program, flags: o.Flags, defaults: o.Defaults}
	written := []string{o.Program}
	if IsShared(path) {
		how, written = o.sharedLaunch(path), nil
	}
	_, prefix := projectOf(path)
	for _, flag := range slices.Concat(how.flags, how.defaults) {
		written = append(written, strings.TrimPrefix(flag.Value, prefix))
	}
	if i := slices.IndexFunc(written, variable().MatchString); i >= 0 {
		return how, problem.BadInput.Errorf("%s: a client would expand the variable in %s", path, written[i]).
			WithHint("use a path without one")
	}
	return how, nil
}

// sharedLaunch has no path of this machine.
func (o Options) sharedLaunch(path string) launch {
	how := launch{program: programName, isShared: true}
	project, prefix := projectOf(path)
	for _, flag := range o.Flags {
		if filepath.IsAbs(flag.Value) {
			place := filepath.Join(paths.Real(filepath.Dir(flag.Value)), filepath.Base(flag.Value))
			relative, err := filepath.Rel(project, place)
			if err != nil || !filepath.IsLocal(relative) {
				if !flag.IsPersonal {
					how.withheld = append(how.withheld, flag.Name)
				}
				continue
			}
			flag.Value = prefix + filepath.ToSlash(relative)
		}
		how.flags = append(how.flags, flag)
	}
	return how
}

// hidesProgram reports whether the entry sets a PATH that does not lead to ardsign.
func (e *entry) hidesProgram() bool {
	leadsThere := func(folder string) bool {
		_, err := exec.LookPath(os.ExpandEnv(folder) + "/" + programName)
		return err == nil
	}
	return slices.ContainsFunc(e.Get(e.envKey()).Children, func(n *document.Node) bool {
		isExtended := e.Syntax == document.JSON && inheritedPath().MatchString(n.Text) // Codex expands nothing
		isReplaced := strings.EqualFold(n.Name, "PATH") && !isExtended
		return isReplaced && !slices.ContainsFunc(filepath.SplitList(n.Text), leadsThere)
	})
}

// inheritedPath matches the client's own PATH, in each spelling of a variable.
var inheritedPath = lazy.Regexp(`(?i)(\$\{?|\{env:)PATH\b`)

var errLacksFlag = errors.New("its connect line lacks")

// checkFlags refuses a connect line that lacks one of flags, both as it is and as respelled.
// A personal one may be missing.
func (e *entry) checkFlags(flags, respelled []Flag) error {
	arguments, _ := e.connectArguments()
	if end := slices.Index(arguments, "--"); end >= 0 {
		arguments = arguments[:end]
	}
	for _, flag := range flags {
		given := Flag{Name: flag.Name, Value: lastValue(arguments, flag.Name)}
		if given != flag && !slices.Contains(respelled, given) && !flag.IsPersonal {
			return fmt.Errorf("%w this %s", errLacksFlag, flag.Name)
		}
	}
	return nil
}

// lastValue returns the value of a flag that counts, or "".
func lastValue(arguments []string, name string) (value string) {
	for i, argument := range arguments {
		if joined, isJoined := strings.CutPrefix(argument, name+"="); isJoined {
			value = joined
		} else if argument == name && i+1 < len(arguments) {
			value = arguments[i+1]
		}
	}
	return value
}

// update gives an entry that protect wrote the flags of a launch. The others that it has stay.
func (e *entry) update(how launch) error {
	c, found := e.call()
	if !found {
		if err := e.checkFlags(how.flags, nil); err != nil {
			return fmt.Errorf("it was written by hand, and %w", err)
		}
		if slices.ContainsFunc(how.flags, func(flag Flag) bool { return flag.IsPersonal }) {
			e.note = "it was written by hand, so its flags stay as they are"
		}
		return nil
	}
	if _, err := os.Stat(c.words[0]); filepath.IsAbs(c.words[0]) && errors.Is(err, fs.ErrNotExist) {
		e.Set(document.Quote(how.program), e.word(0)...) // it has moved
	}
	defaults := slices.DeleteFunc(slices.Clone(how.defaults), func(flag Flag) bool {
		isIt := func(word string) bool { return word == flag.Name || strings.HasPrefix(word, flag.Name+"=") }
		return flag.IsForURL && !c.hasURL() || slices.ContainsFunc(c.words[c.start:c.end], isIt)
	})
	for _, flag := range append(defaults, how.flags...) {
		if cwd := e.Get("cwd").Text; strings.HasPrefix(flag.Value, "./") && filepath.Clean(cwd) != "." {
			return errors.New("it has a cwd of its own, from which " + flag.Name + " would not be found")
		}
		positions := c.values(flag.Name)
		for _, i := range positions {
			e.Set(document.Quote(flag.Value), e.word(i)...)
		}
		if len(positions) == 0 {
			e.Add(document.Quote(flag.Name), e.word(c.end-1)...)
			e.Add(document.Quote(flag.Value), e.word(c.end)...)
			c.end += 2
			c.words = e.words()
		}
		if e.Err != nil {
			break
		}
	}
	return e.Err
}
