// Package help prints a command's help in two lengths. --help has the flags
// that a newcomer needs, and --help-all has every flag, in groups.
package help

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// AllFlag is the name of the flag that asks for the long help.
const AllFlag = "help-all"

const (
	// essentialAnnotation holds the names of the flags that --help shows.
	essentialAnnotation = "help.essential"
	// width is the column at which a flag's text is wrapped.
	width = 120
)

// Essential names the flags that the --help of cmd shows. Without it, --help shows them all.
func Essential(cmd *cobra.Command, flags ...string) {
	if cmd.Annotations == nil {
		cmd.Annotations = map[string]string{}
	}
	cmd.Annotations[essentialAnnotation] = strings.Join(flags, " ")
}

// Enable adds --help-all to root and to every command below it. Call it once they all have their flags.
func Enable(root *cobra.Command) {
	for _, child := range root.Commands() {
		Enable(child)
	}
	all := &allFlag{cmd: root}
	flag := root.Flags().VarPF(all, AllFlag, "", "show every flag")
	flag.NoOptDefVal, flag.Hidden = "true", root.HasSubCommands()
	if !root.HasSubCommands() {
		root.SetHelpFunc(func(cmd *cobra.Command, _ []string) { fmt.Fprint(cmd.OutOrStdout(), text(cmd, all.isSet)) })
	}
}

// An allFlag is the value of --help-all, which implies --help.
type allFlag struct {
	cmd   *cobra.Command
	isSet bool
}

func (f *allFlag) Set(value string) (err error) {
	if f.isSet, err = strconv.ParseBool(value); !f.isSet {
		return err
	}
	return f.cmd.Flags().Set("help", value)
}

func (f *allFlag) String() string { return strconv.FormatBool(f.isSet) }
func (*allFlag) Type() string     { return "bool" }
func (*allFlag) IsBoolFlag() bool { return true }

// text returns the help of a command that has no others below it.
func text(cmd *cobra.Command, isLong bool) string {
	about := cmp.Or(cmd.Long, cmd.Short+".")
	parts := []string{about, "Usage:\n  " + cmd.UseLine(), "Examples:\n" + cmd.Example}

	shown := shownFlags(cmd, isLong)
	for _, title := range titles() {
		isElsewhere := func(flag *pflag.Flag) bool { return titleOf(flag, isLong) != title }
		if flags := slices.DeleteFunc(slices.Clone(shown), isElsewhere); len(flags) > 0 {
			parts = append(parts, title+":\n"+table(flags))
		}
	}
	if legend := legendOf(shown); legend != "" {
		parts = append(parts, legend)
	}
	return strings.Join(parts, "\n\n") + "\n"
}

func shownFlags(cmd *cobra.Command, isLong bool) (flags []*pflag.Flag) {
	if essential := cmd.Annotations[essentialAnnotation]; essential != "" && !isLong {
		for _, name := range append(strings.Fields(essential), AllFlag) {
			flags = append(flags, cmd.Flags().Lookup(name))
		}
		return flags
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "help" && flag.Name != AllFlag {
			flags = append(flags, flag)
		}
	})
	return flags
}

func table(flags []*pflag.Flag) string {
	set := &pflag.FlagSet{}
	for _, flag := range flags {
		set.AddFlag(describe(*flag))
	}
	return strings.TrimRight(set.FlagUsagesWrapped(width), "\n")
}

// describe returns a flag as its line shows it. A syntax after a colon is left to the first column.
func describe(flag pflag.Flag) *pflag.Flag {
	if _, isList := flag.Value.(pflag.SliceValue); isList {
		flag.Usage += " (repeatable)"
		flag.DefValue = strings.Trim(flag.DefValue, "[]")
	}
	if placeholder, _ := pflag.UnquoteUsage(&flag); placeholder != "" {
		flag.Usage = strings.Replace(flag.Usage, ": `"+placeholder+"`", "", 1)
		flag.Value = typed{flag.Value, placeholder}
	}
	return &flag
}

// A typed is a value that pflag shows under another name.
type typed struct {
	pflag.Value
	name string
}

func (t typed) Type() string { return t.name }
