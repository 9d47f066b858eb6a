package main

import (
	"testing"

	"github.com/ardsign/ardsign/internal/test/testconfig"
)

func TestConfigKeys(t *testing.T) { testconfig.Check(t, rootCommand(&app{})) }
