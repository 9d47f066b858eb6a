package keys

import (
	"context"
	"strings"
	"time"

	"github.com/spiffe/go-spiffe/v2/workloadapi"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
)

// openWorkload asks the Workload API for an SVID. Its key stays in memory.
func openWorkload(ctx context.Context, ref string, timeout time.Duration) (Key, error) {
	address, _ := workloadapi.GetDefaultAddress()
	if err := workloadapi.ValidateAddress(address); err != nil {
		return Key{}, problem.BadInput.Errorf("%s is %q, and names no Workload API", workloadapi.SocketEnv, address).
			WithHint("set it to the agent's socket, as in unix:///run/spire/agent.sock")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	svids, err := workloadapi.FetchX509SVIDs(ctx, workloadapi.WithAddr(address))
	if err != nil {
		return Key{}, problem.Unavailable.Errorf("the Workload API at %s gave no SVID: %w", address, err).
			WithHint("check that the agent runs, and that this workload is registered with it")
	}
	var ids []string
	for _, svid := range svids {
		if ref == identity.SPIFFEPrefix || ref == svid.ID.String() {
			return Key{Signer: svid.PrivateKey, Chain: svid.Certificates}, nil
		}
		ids = append(ids, svid.ID.String())
	}
	return Key{}, problem.Refused.Errorf("the Workload API has no SVID for %s", ref).
		WithHint("this workload is %s", strings.Join(ids, " and "))
}
