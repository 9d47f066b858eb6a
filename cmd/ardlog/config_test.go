package main

import (
	"io"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testconfig"
)

func TestConfigKeys(t *testing.T) { testconfig.Check(t, command(io.Discard, nil)) }
