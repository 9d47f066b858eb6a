package main

import "github.com/spf13/cobra"

func versionCommand(*app) *cobra.Command { return &cobra.Command{Use: "version"} }
