package main

import "github.com/spf13/cobra"

func auditCommands(*app) []*cobra.Command { return nil }

func logCheckCommand(*app) *cobra.Command { return &cobra.Command{Use: "check"} }
