package credflags

import (
	"os"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

// protect writes this form for Codex's bearer_token_env_var.
func TestAHeaderFromAVariableThatHoldsOnlyTheToken(t *testing.T) {
	t.Setenv("TOKEN", "s3cret\n")
	header, err := ReadHeader([]string{"Authorization=Bearer:TOKEN"}, os.LookupEnv)
	testpub.WantError(t, err, "")
	if got := header.Get("Authorization"); got != "Bearer s3cret" {
		t.Errorf("got %q", got)
	}
	t.Setenv("TOKEN", "")
	_, err = ReadHeader([]string{"Authorization=Bearer:TOKEN"}, os.LookupEnv)
	testpub.WantError(t, err, "is not set")
}
