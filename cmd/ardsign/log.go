package main

import "github.com/spf13/cobra"

func logCommand(a *app) *cobra.Command {
	return parentCommand("log", "Keep a transparency log", "", logCheckCommand(a))
}
