package limit

// The bounds on what one pass of a monitor takes from all its sites together.
var (
	ObservedPerPass  = Size{"observations per run", 64 << 20}
	EndpointsPerPass = Size{"endpoints per run", 64 << 20}
)
