package config

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/internal/base/option"
)

func TestAnOptionIsNamedByItsFlag(t *testing.T) {
	cmd := &cobra.Command{}
	for _, flag := range []string{"allow-unpinned", "did", "dns", "spiffe-id"} {
		cmd.Flags().String(flag, "", "")
	}
	for name, want := range map[option.Name]string{
		option.AllowUnpinned: "--allow-unpinned",
		option.DID:           "--did",
		option.DNSServer:     "--dns=SERVER",
		option.SPIFFEIDs:     "--spiffe-id",
		option.PublicURL:     "ardgate's --public-url",
		option.Formats:       "ardsign sign's --format",
	} {
		if got := FlagFor(cmd, name); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
