package netflags

import (
	"fmt"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/network"
)

// ReadBundles reads the values of a flag such as --spiffe-bundle, and the files that they name:
//
//	DOMAIN=FILE
//	DOMAIN=URL[,id=SPIFFE-ID[,bootstrap=FILE]]
func ReadBundles(flag string, values []string) ([]network.SPIFFEBundle, error) {
	var bundles []network.SPIFFEBundle
	for _, value := range values {
		bundle, err := readBundle(value)
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", flag, value, err)
		}
		bundles = append(bundles, bundle)
	}
	return bundles, nil
}

func readBundle(value string) (b network.SPIFFEBundle, err error) {
	domain, place, _ := strings.Cut(value, "=")
	if domain == "" || place == "" {
		return b, problem.BadInput.Errorf("not DOMAIN=FILE or DOMAIN=URL").
			WithHint("write acme.example=bundle.pem")
	}
	b.Domain = domain
	if !strings.Contains(place, "://") {
		b.Data, err = limit.Bundle.ReadFile(place)
		return b, err
	}
	place, bootstrap, hasBootstrap := strings.Cut(place, ",bootstrap=")
	endpoint, id, hasID := strings.Cut(place, ",id=")
	// A misspelt or empty ID must not leave the endpoint to the weaker profile https_web.
	if hasID && id == "" || strings.Contains(endpoint, "spiffe://") || hasBootstrap && !hasID {
		return b, problem.BadInput.Errorf("not DOMAIN=URL,id=SPIFFE-ID,bootstrap=FILE")
	}
	b.URL, b.EndpointID = endpoint, id
	if hasBootstrap {
		b.Bootstrap, err = limit.Bundle.ReadFile(bootstrap)
	}
	return b, err
}
