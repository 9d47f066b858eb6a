package catalog_test

import (
	"testing"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestAnEntryWithAURNIsToldTheName(t *testing.T) {
	m := testpub.Parse(t, testpub.Manifest(`{"urn":"urn:air:acme.example:a","type":"text/plain","data":1}`))
	testpub.WantError(t, m.Entries()[0].Err(), `rename "urn" to "identifier"`)
}
