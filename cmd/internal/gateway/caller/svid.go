package caller

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/ardsign/ardsign/network"
	"github.com/ardsign/ardsign/policy"
)

// Bundles are the roots of the trust domains whose workloads may call.
type Bundles struct {
	client *http.Client
	read   func() ([]network.SPIFFEBundle, error)
	loaded atomic.Pointer[loadedBundles]
}

type loadedBundles struct {
	from  []network.SPIFFEBundle
	roots func(ctx context.Context, domain string) ([]*x509.Certificate, error)
}

// NewBundles returns the bundles that read gives. It is called again from time to time, since roots rotate.
func NewBundles(client *http.Client, read func() ([]network.SPIFFEBundle, error)) (*Bundles, error) {
	b := &Bundles{client: client, read: read}
	b.loaded.Store(new(loadedBundles))
	return b, b.reload()
}

// reload leaves the last bundles in force if it fails.
func (b *Bundles) reload() error {
	from, err := b.read()
	if err != nil {
		return err
	}
	// What an endpoint has served must not be forgotten without need.
	if reflect.DeepEqual(from, b.loaded.Load().from) {
		return nil
	}
	roots, err := network.SPIFFEBundles(b.client, from...)
	if err != nil {
		return err
	}
	b.loaded.Store(&loadedBundles{from, roots})
	return nil
}

// verify returns the workload that a chain names. TLS has proved that the client holds the leaf's key.
func (b *Bundles) verify(ctx context.Context, chain []*x509.Certificate) (*Caller, error) {
	leaf := chain[0]
	id, err := x509svid.IDFromCert(leaf)
	// go-spiffe checks none of the rest.
	switch {
	case err != nil || id.Path() == "":
		return nil, errors.New("the certificate is not the X.509-SVID of a workload")
	case leaf.KeyUsage&x509.KeyUsageDigitalSignature == 0:
		return nil, errors.New("the SVID lacks the key usage digitalSignature")
	case len(leaf.ExtKeyUsage) > 0 && !slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageClientAuth):
		return nil, errors.New("the SVID lacks the extended key usage clientAuth")
	}

	roots, err := b.loaded.Load().roots(ctx, id.TrustDomain().Name())
	if err != nil {
		return nil, OutageError{err}
	}
	_, chains, err := x509svid.Verify(chain, x509bundle.FromX509Authorities(id.TrustDomain(), roots))
	if err != nil {
		return nil, fmt.Errorf("no bundle of %s vouches for the SVID: %w", id.TrustDomain(), err)
	}
	first := slices.MinFunc(chains[0], func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	return &Caller{Caller: policy.Caller{Subject: id.String()}, Expires: first.NotAfter}, nil
}
