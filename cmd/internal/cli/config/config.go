// Package config gives every command the flag --config FILE. The file holds
// long flags by their names, and the command's sources:
//
//	sources: [acme.example, tiny.example]
//	policy: policy.yaml
//	lock: ard.lock
//
// A flag's help says whether its value is a path, which the file gives relative
// to itself: see [Placeholder].
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
)

const (
	flagName   = "config"
	sourcesKey = "sources"
	// defaultAnnotation holds the file that a command reads unasked.
	defaultAnnotation = "config.default"
	// aliasAnnotation holds a flag's other name.
	aliasAnnotation = "config.alias"
	// skipAnnotation marks a flag that no file sets.
	skipAnnotation = "config.skip"
	// choicesAnnotation holds the only values of a flag.
	choicesAnnotation = "config.choices"
)

// A configFlag is the value of --config, with what its file gave.
type configFlag struct {
	path    string
	sources []string
	values  map[string][]string
	// typed holds the flags that the command line has set or excluded.
	typed map[string]bool
}

func (f *configFlag) Set(path string) error {
	switch {
	case path == "":
		return errors.New("it is empty")
	case f.path != "":
		return errors.New("only one file is read") // and the other's checks would be lost
	}
	f.path = path
	return nil
}

func (f *configFlag) String() string { return f.path }
func (*configFlag) Type() string     { return "string" }

// Enable adds --config to root and to every command below it that has flags.
// Call it once they all have their flags, Args and RunE.
//
// The file is read before the arguments and required flags are checked. A
// command whose usage starts with SOURCE or DOMAIN... gets the file's sources as
// its arguments, if it is given none. Messages then name options by [FlagFor].
func Enable(root *cobra.Command) {
	for _, child := range root.Commands() {
		Enable(child)
	}
	root.SetFlagErrorFunc(explainFlagError)
	if root.RunE == nil || !root.Flags().HasFlags() {
		return
	}
	flag := &configFlag{}
	usage := "read flags from this YAML `FILE`"
	var skipped []string
	root.Flags().VisitAll(func(flag *pflag.Flag) {
		if !isKey(flag) {
			skipped = append(skipped, flag.Name)
		}
	})
	if skipped != nil {
		usage += ", except " + strings.Join(skipped, ", ")
	}
	if path := root.Annotations[defaultAnnotation]; path != "" {
		usage += " (default " + path + ")"
	}
	root.Flags().Var(flag, flagName, usage)

	arguments := func(args []string) []string {
		if len(args) == 0 && sourcesPlaceholder(root) != "" {
			return flag.sources
		}
		return args
	}
	checkArgs, run := root.Args, root.RunE
	root.Args = func(cmd *cobra.Command, args []string) error {
		SpellFor(cmd)
		if err := flag.apply(cmd); err != nil || checkArgs == nil {
			return err
		}
		return checkArgs(cmd, arguments(args))
	}
	root.RunE = func(cmd *cobra.Command, args []string) error { return run(cmd, arguments(args)) }
}

// ReadByDefault has cmd read the file at path, if there is one and --config is
// not given. It is not for a command that verifies: whoever can put a file in
// the working directory would choose what it trusts.
func ReadByDefault(cmd *cobra.Command, path string) {
	if cmd.Annotations == nil {
		cmd.Annotations = map[string]string{}
	}
	cmd.Annotations[defaultAnnotation] = path
}

// Alias gives a flag a second name, on the command line and in a file.
func Alias(flags *pflag.FlagSet, alias, name string) {
	flag := flags.Lookup(name)
	flags.Var(flag.Value, alias, "the same as --"+name+" `"+Placeholder(flag)+"`")
	cobra.CheckErr(flags.SetAnnotation(alias, aliasAnnotation, []string{name}))
	cobra.CheckErr(flags.SetAnnotation(name, aliasAnnotation, []string{alias}))
}

// Skip has cmd take these flags from the command line alone. It is for a flag whose value
// in a shared file is meant for other commands, and would change what cmd does.
func Skip(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cobra.CheckErr(cmd.Flags().SetAnnotation(name, skipAnnotation, []string{"true"}))
	}
}

// IsFromFile reports whether it was the file that gave cmd a flag.
func IsFromFile(cmd *cobra.Command, name string) bool {
	f := flagOf(cmd)
	return f.values[name] != nil && !f.typed[name]
}

// Path returns the file that cmd has read, or "".
func Path(cmd *cobra.Command) string { return flagOf(cmd).path }

// Sources returns the sources of the file that cmd has read.
func Sources(cmd *cobra.Command) []string { return flagOf(cmd).sources }

// Values returns what the file that cmd has read gives for a key, even if cmd has no such flag.
func Values(cmd *cobra.Command, key string) []string { return flagOf(cmd).values[key] }

func flagOf(cmd *cobra.Command) *configFlag {
	if flag := cmd.Flags().Lookup(flagName); flag != nil {
		return flag.Value.(*configFlag)
	}
	return &configFlag{}
}

// sourcesPlaceholder returns what the usage of cmd calls its sources, or "" if it takes none.
func sourcesPlaceholder(cmd *cobra.Command) string {
	_, rest, _ := strings.Cut(cmd.Use, " ")
	first, _, _ := strings.Cut(rest, " ")
	switch strings.NewReplacer("[", "", "]", "").Replace(first) {
	case "SOURCE", "SOURCE...":
		return "SOURCE"
	case "DOMAIN...":
		return "DOMAIN"
	}
	return ""
}

// apply reads the file, if there is one to read, and sets the flags of cmd from it.
func (f *configFlag) apply(cmd *cobra.Command) error {
	path := cmp.Or(f.path, cmd.Annotations[defaultAnnotation])
	if path == "" {
		return nil
	}
	data, err := limit.Config.ReadFile(path)
	if f.path == "" && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return problem.BadInput.Errorf("--config: %w", err)
	}
	f.path = path
	settings, err := parse(data)
	if err == nil {
		err = f.set(cmd, settings)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return nil
}

func (f *configFlag) set(cmd *cobra.Command, settings []setting) error {
	dir := filepath.Dir(f.path)
	known := knownKeys(cmd.Root())
	f.values, f.typed = map[string][]string{}, overriddenFlags(cmd.Flags())
	for _, s := range settings {
		if err := checkSetting(cmd, s, known); err != nil {
			return err
		}
		f.values[s.key] = s.values
		flag := cmd.Flags().Lookup(s.key)
		switch {
		case s.key == sourcesKey:
			if s.isMapping {
				return s.at.Errorf("sources must be a list")
			}
			for _, source := range s.values {
				if sourcesPlaceholder(cmd) != "DOMAIN" {
					source = resolveSource(dir, source)
				}
				f.sources = append(f.sources, source)
			}
		case flag == nil || !isKey(flag) || f.typed[s.key]:
		default:
			if err := setFlag(cmd.Flags(), flag, s, dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// overriddenFlags returns the flags on the command line, their aliases, and those that they exclude.
func overriddenFlags(flags *pflag.FlagSet) map[string]bool {
	overridden := map[string]bool{}
	flags.Visit(func(flag *pflag.Flag) {
		overridden[flag.Name] = true
		exclusive := flag.Annotations["cobra_annotation_mutually_exclusive"]
		for _, group := range slices.Concat(exclusive, flag.Annotations[aliasAnnotation]) {
			for name := range strings.FieldsSeq(group) {
				overridden[name] = true
			}
		}
	})
	return overridden
}

func setFlag(flags *pflag.FlagSet, flag *pflag.Flag, s setting, dir string) error {
	shape := shapeOf(flag)
	switch {
	case s.isMapping && shape != Pairs:
		return s.at.Errorf("%s must be %s", s.key, shape)
	case len(s.values) > 1 && shape != List && shape != Pairs:
		return s.at.Errorf("%s must be %s for this command", s.key, shape)
	case shape == Boolean && !s.isBoolean:
		return s.at.Errorf("%s must be true or false", s.key)
	}
	for _, value := range s.values {
		switch {
		case !s.isBoolean || flag.NoOptDefVal == "":
			value = resolve(dir, Placeholder(flag), value)
		case strings.EqualFold(value, "true"):
			value = flag.NoOptDefVal // as the flag alone would
		case flag.DefValue != "true":
			continue // as without the flag, which then demands no other
		}
		if err := flags.Set(flag.Name, value); err != nil {
			return s.at.Errorf("%s: %w", s.key, errors.Unwrap(err))
		}
	}
	return nil
}
