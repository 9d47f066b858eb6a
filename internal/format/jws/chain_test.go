package jws_test

import (
	"encoding/base64"
	"testing"

	"github.com/ardsign/ardsign/internal/format/jws"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// The decoder returns what it read before the fault, and that is a certificate.
func TestACertificateWithATailIsNotBase64(t *testing.T) {
	certificate := base64.StdEncoding.EncodeToString(testpub.NewCA(t).Root.Raw)
	_, err := jws.ParseHeader(encode(`{"alg":"ES256","x5c":["` + certificate + `!"]}`))
	testpub.WantError(t, err, "is not base64")
}
