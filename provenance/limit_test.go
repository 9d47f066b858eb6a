package provenance_test

import (
	"testing"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/provenance"
)

func TestATrustedRootPastItsLimit(t *testing.T) {
	_, err := provenance.New(provenance.Options{TrustedRoot: make([]byte, limit.SigstoreRoot.Max+1)})
	testpub.WantError(t, err, "trusted root size limit")
}
