package provenance_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/provenance"
)

// readNearest reads a case's own file, or else the one that all cases share.
func readNearest(t *testing.T, dir, own, common string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, own))
	if err != nil {
		data, err = os.ReadFile(filepath.Join(dir, "..", common))
	}
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Each bundle of sigstore-conformance gets the verdict in its folder's name.
func TestConformance(t *testing.T) {
	shared := testpub.Shared(t, "sigstore")
	bundles, _ := filepath.Glob(filepath.Join(shared, "*", "bundle.sigstore.json"))
	if len(bundles) == 0 {
		t.Fatalf("no bundle in %s", shared)
	}
	for _, path := range bundles {
		dir := filepath.Dir(path)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			verifier, err := provenance.New(provenance.Options{
				TrustedRoot: readNearest(t, dir, "trusted_root.json", "trusted_root.json"),
			})
			if err != nil {
				t.Fatal(err)
			}
			subject := catalog.Sum(readNearest(t, dir, "artifact", "a.txt"))
			bundle := readNearest(t, dir, "bundle.sigstore.json", "")

			build, err := verifier.Verify(t.Context(), bundle, []catalog.Digest{catalog.Sum(nil), subject})
			if strings.HasSuffix(dir, "_fail") {
				if err == nil || problem.KindOf(err) != problem.Refused {
					t.Fatalf("got %+v, %v; want a refusal", build, err)
				}
				return
			}
			if err != nil || build.Issuer == "" {
				t.Fatalf("got %+v, %v; want a build", build, err)
			}
			checkDamaged(t, verifier, bundle, subject)
			_, err = verifier.Verify(t.Context(), bundle, []catalog.Digest{catalog.Sum(nil)})
			testpub.WantError(t, err, "neither the artifact nor a package")
		})
	}
}
