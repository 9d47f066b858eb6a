package config

import (
	"fmt"
	"testing"

	"github.com/ardsign/ardsign/internal/base/option"
)

func TestAnOptionIsNamedByItsFlag(t *testing.T) {
	got := fmt.Sprintf("%s %s %s %s, and %s", option.AllowUnpinned, option.DID, option.PublicURL, option.SPIFFEIDs, "option Force")
	if want := "--allow-unpinned --did --public-url --spiffe-id, and option Force"; got != want {
		t.Errorf("got %q", got)
	}
}
