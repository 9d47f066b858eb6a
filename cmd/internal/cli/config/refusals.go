package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/internal/base/problem"
)

// oneRun holds the flags that have one run override a check or take something back.
// A file is read by every run of every command, so it may hold none of them.
var oneRun = []string{"approve", "force", "new-log", "remove", "revert", "stolen", "undo"}

// Choices names the only values of a flag, for completion and for files. Every command of the
// program refuses a file with another value, which was most likely meant for some other flag.
func Choices(cmd *cobra.Command, name string, values ...string) {
	cobra.CheckErr(cmd.Flags().SetAnnotation(name, choicesAnnotation, values))
	complete := cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
}

// checkSetting refuses what is wrong with a setting, whether or not cmd takes its key.
func checkSetting(cmd *cobra.Command, s setting, known []string) error {
	if slices.Contains(oneRun, s.key) {
		return s.at.Errorf("%s is for one run, and a file is for all", s.key).
			WithHint("remove the key, and give --%s on the command line", s.key)
	}
	if !slices.Contains(known, s.key) {
		err := s.at.Errorf("unknown key %q", s.key)
		if near := nearMisses(strings.TrimLeft(s.key, "-"), known); len(near) > 0 {
			return err.WithHint("did you mean %s?", strings.Join(near, " or "))
		}
		return err.WithHint("a key is sources, or the name of a long flag without its dashes")
	}
	for _, key := range Keys(cmd.Root()) {
		choices := key.Flag.Annotations[choicesAnnotation]
		if key.Flag.Name != s.key || choices == nil || slices.Contains(choices, s.values[0]) {
			continue
		}
		err := s.at.Errorf("%s must be one of %s", s.key, strings.Join(choices, ", "))
		if meant := meantFlags(cmd, s.key); len(meant) > 0 {
			return err.WithHint("did you mean %s?", strings.Join(meant, " or "))
		}
		return err
	}
	return nil
}

// explainFlagError adds a hint to the error for a flag that cmd lacks.
func explainFlagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	if meant := meantFlags(cmd, unknown.GetSpecifiedName()); len(meant) > 0 {
		return problem.BadInput.Errorf("%w", err).WithHint("did you mean --%s?", strings.Join(meant, " or --"))
	}
	return err
}

// meantFlags returns the flags of cmd that a name may stand for. Another command's flag is no
// typing error, so it stands only for a shorter form of the same word.
func meantFlags(cmd *cobra.Command, name string) []string {
	var own, shorter []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		own = append(own, flag.Name)
		if rest, ok := strings.CutPrefix(name, flag.Name); ok && rest != "" && !strings.Contains(rest, "-") {
			shorter = append(shorter, flag.Name)
		}
	})
	if shorter != nil || slices.Contains(oneRun, name) || slices.Contains(knownKeys(cmd.Root()), name) {
		return shorter
	}
	return nearMisses(name, own)
}

func nearMisses(typed string, names []string) []string {
	// Cobra finds them among the names of commands.
	parent := &cobra.Command{SuggestionsMinimumDistance: 2}
	for _, name := range names {
		parent.AddCommand(&cobra.Command{Use: name, Run: func(*cobra.Command, []string) {}})
	}
	return parent.SuggestionsFor(typed)
}
