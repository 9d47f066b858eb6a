package main

import (
	"io"
	"testing"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/testconfig"
)

func TestConfigKeys(t *testing.T) { testconfig.Check(t, command(io.Discard, nil)) }

func TestHelp(t *testing.T) {
	testconfig.CheckHelp(t, func() *cobra.Command { return command(io.Discard, nil) })
}
