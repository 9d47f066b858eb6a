package main

import "github.com/spf13/cobra"

func consumeCommands(*app) []*cobra.Command { return nil }
