package verify

import (
	"context"

	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jws"
)

// A profile is one way to authenticate a signer.
type profile interface {
	// lookUp finds what vouches for a signer's keys, and stores it in p.
	lookUp(ctx context.Context, c *check, p *party)
	// authorize returns the key that a header selects, if it is the signer's.
	authorize(c *check, k credentialKey, h *jws.Header) credential
}

// profiles holds the supported profiles by name. There is no fallback.
var profiles = map[string]profile{
	identity.DIDWeb.Name(): didWebProfile{},
	identity.SPIFFE.Name(): spiffeProfile{},
}
