package sign_test

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/parallel"
	"github.com/ardsign/ardsign/internal/testpub"
	"github.com/ardsign/ardsign/sign"
)

// BenchmarkManifest reads and signs 10,000 entries. "x-bare" is the time over
// that of as many bare P-256 signatures on all cores.
func BenchmarkManifest(b *testing.B) {
	signer, data := testpub.NewSigner(b, "acme.example"), []byte(inline(10_000))
	resolver := &didweb.Resolver{Documents: []*didweb.Document{must(didweb.ParseDocument([]byte(signer.Document())))}}
	digest := sha256.Sum256(data)
	var bare time.Duration
	b.ReportAllocs()
	for b.Loop() {
		result := must(sign.Manifest(b.Context(), must(catalog.Parse(data)), sign.Options{Key: signer.Key, DID: signer.ID, Resolver: resolver}))
		b.StopTimer()
		start := time.Now()
		parallel.Each(result.Made, parallel.CPU(), func(int) { must(ecdsa.SignASN1(rand.Reader, signer.Key, digest[:])) })
		bare += time.Since(start)
		b.StartTimer()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(bare), "x-bare")
}
