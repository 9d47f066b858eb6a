package main

import (
	"testing"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// Once the file is gone, its name spells a domain, which somebody else may own.
func TestAFileThatIsGoneDoesNotBecomeADomain(t *testing.T) {
	_, err := readAgain(t.Context(), gate.Source{Name: "gone.example", Manifest: testpub.Parse(t, testpub.Manifest())})
	testpub.WantError(t, err, "is no longer a file")
}
