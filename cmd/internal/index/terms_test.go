package index_test

import (
	"fmt"
	"testing"

	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestContextsThatAreRefused(t *testing.T) {
	terms := jsondoc.Value("{}")
	for i := range limit.ContextTerms.Max + 1 {
		terms = terms.SetText(fmt.Sprint("t", i), "https://acme.example/terms#")
	}
	for want, context := range map[string]jsondoc.Value{"must be an object": "[1]", "terms per @context limit": terms} {
		_, err := index.ParseContext(context)
		testpub.WantError(t, err, want)
	}
}
