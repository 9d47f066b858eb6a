package main

import "github.com/spf13/cobra"

func verifyCommand(a *app) *cobra.Command {
	c := &consumer{app: a}
	cmd := &cobra.Command{
		Use:   "verify SOURCE",
		Short: "Check that each entry is signed by its publisher",
		Long: `Check that each entry is signed by its publisher, and that its artifact and
attestations match. The status is 0 only if every entry is verified, and so is
the snapshot signature if there is one, and the log proof if one is asked for.

` + sourceHelp,
		Example: `  ardsign verify acme.example
  ardsign verify acme.example --log-vkey log.vkey --valid-for 14d
  ardsign verify site/.well-known/ard.json --offline --map https://acme.example/=site`,
		Args: exactArgs("SOURCE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, _, err := c.judgeSource(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if a.json {
				err = report.WriteJSON(a.stdout)
			} else {
				err = a.printVerdicts(report)
			}
			if outcome := report.Outcome(); err == nil && outcome != 0 {
				if len(report.Entries) == 0 {
					a.say("error", args[0]+" has no entries")
				}
				return exitStatus(outcome)
			}
			return err
		},
	}
	c.addFlags(cmd)
	return cmd
}
