package limit

// The bounds of a run. Those of one source are above all that the limits on a
// manifest and its nested manifests let it ask for.
var (
	InFlight       = Count{"shared requests in flight", 256}
	SourceRequests = Count{"requests per source", 2_000_000}
	RunRequests    = Count{"requests per run", 8_000_000}
	SourceBytes    = Size{"bytes fetched per source", 256 << 30}
	RunBytes       = Size{"bytes fetched per run", 1 << 40}
	HeldManifests  = Size{"manifests in memory", 256 << 20}
	Remembered     = Size{"remembered answers", 32 << 20}
	RememberedBody = Size{"remembered answer size", 8 << 20}
)
