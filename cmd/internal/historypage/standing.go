package historypage

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/tlog/audit"
	"github.com/ardsign/ardsign/verify"
)

// The page and the command word a standing alike.

// NoProofOfDeployment says what a log cannot show.
const NoProofOfDeployment = "A logged release is not proof of a deployment: " +
	"the log shows what was signed, not what the site served."

// Moment returns the time of h, to the second.
func Moment(h audit.History) string { return text.Time(h.At.Truncate(time.Second)) }

// NothingYet says that no record stood at the time of h.
func NothingYet(h audit.History) string {
	nothing := fmt.Sprintf("%s holds no record of %s", h.Checkpoint.Origin, h.Host)
	if h.Next.IsZero() {
		return nothing + "."
	}
	return fmt.Sprintf("%s by %s. The first was logged at %s.", nothing, Moment(h), text.Time(h.Next))
}

// Contributors returns the verdicts on an entry's signatures by others than its publisher.
func Contributors(e audit.Entry) []verify.Signature {
	return slices.DeleteFunc(slices.Clone(e.Manifests), func(s verify.Signature) bool {
		return s.Role != verify.Contributor || s.Status == verify.Unsigned
	})
}

// Origin says whose word an attestation is, or claims to be.
func Origin(a verify.Attestation) string {
	switch {
	case a.Issuer == "":
		return "said to be from " + cmp.Or(a.Signature().Signer, "nobody")
	case a.SelfAsserted:
		return "self-asserted by " + a.Issuer
	}
	return "from " + a.Issuer
}
