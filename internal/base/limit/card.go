package limit

// The bounds on an MCP Server Card or an A2A Agent Card.
var (
	Card        = Size{"card size", 4 << 20}
	EndpointURL = Size{"endpoint URL size", 8 << 10}
	Endpoints   = Count{"endpoints per card", 100}
)
