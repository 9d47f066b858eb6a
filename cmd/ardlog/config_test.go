package main

import (
	"io"
	"testing"

	"github.com/ardsign/ardsign/cmd/internal/testconfig"
)

func TestConfigKeys(t *testing.T) { testconfig.Check(t, command(io.Discard, nil)) }
