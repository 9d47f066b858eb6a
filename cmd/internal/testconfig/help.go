package testconfig

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// maxShownFlags is how many flags --help may show.
const maxShownFlags = 14

var flagLine = regexp.MustCompile(`(?m)^  (?:-\w,|   ) --([a-z0-9-]+)`)

// CheckHelp fails unless the --help of each command of a program has an example,
// few flags and all the required ones, and its --help-all has every flag.
func CheckHelp(t *testing.T, newRoot func() *cobra.Command) {
	shown := func(cmd *cobra.Command, flag string) (names []string) {
		var out strings.Builder
		root := newRoot()
		root.SetOut(&out)
		root.SetArgs(append(strings.Fields(cmd.CommandPath())[1:], flag))
		testpub.WantError(t, root.Execute(), "")
		if !strings.Contains(out.String(), "Examples:\n  "+root.Name()) {
			t.Errorf("%s %s shows no example", cmd.CommandPath(), flag)
		}
		for _, match := range flagLine.FindAllStringSubmatch(out.String(), -1) {
			names = append(names, match[1])
		}
		return names
	}

	commands := []*cobra.Command{newRoot()}
	for i := 0; i < len(commands); i++ {
		cmd := commands[i]
		commands = append(commands, cmd.Commands()...)
		short := shown(cmd, "--help")
		if len(short) > maxShownFlags {
			t.Errorf("%s --help shows %d flags; name fewer with help.Essential", cmd.CommandPath(), len(short))
		}
		long := shown(cmd, "--help-all")
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			isRequired := flag.Annotations[cobra.BashCompOneRequiredFlag] != nil
			switch {
			case flag.Name == help.AllFlag || slices.Contains(short, flag.Name) && slices.Contains(long, flag.Name):
			case !slices.Contains(long, flag.Name):
				t.Errorf("%s --help-all lacks --%s", cmd.CommandPath(), flag.Name)
			case isRequired || !slices.Contains(short, help.AllFlag):
				t.Errorf("%s --help does not lead to --%s", cmd.CommandPath(), flag.Name)
			}
		})
	}
}
