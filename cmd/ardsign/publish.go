package main

import "github.com/spf13/cobra"

func publishCommands(*app) []*cobra.Command { return nil }
