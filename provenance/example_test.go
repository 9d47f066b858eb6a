package provenance_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/provenance"
)

func Example() {
	// Leave TrustedRoot out to trust Sigstore's public instance.
	trustedRoot, err := os.ReadFile("testdata/trusted_root.json")
	if err != nil {
		log.Fatal(err)
	}
	verifier, err := provenance.New(provenance.Options{TrustedRoot: trustedRoot})
	if err != nil {
		log.Fatal(err)
	}

	bundle, err := os.ReadFile("testdata/weather.sigstore.json")
	if err != nil {
		log.Fatal(err)
	}
	subjects := []catalog.Digest{catalog.Sum([]byte("the artifact"))}
	build, err := verifier.Verify(context.Background(), bundle, subjects)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(build.Repository, build.Ref)
	// Output: https://github.com/acme/weather refs/tags/v1.2.0
}
