package limit

// The bounds on what Sigstore hands over. A bundle may hold a whole SBOM.
var (
	SigstoreBundle = Size{"Sigstore bundle size", 16 << 20}
	SigstoreRoot   = Size{"Sigstore trusted root size", 4 << 20}
)
