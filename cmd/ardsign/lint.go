package main

import "github.com/spf13/cobra"

func lintCommand(*app) *cobra.Command { return &cobra.Command{Use: "lint"} }
