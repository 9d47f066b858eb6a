package limit

// The bounds of ardgate on bytes.
var (
	RegistryRequest = Size{"registry request size", 64 << 10}
	IndexedText     = Size{"indexed text size", 16 << 10}
	A2ARequest      = Size{"A2A request size", 16 << 20}
)

// The bounds of ardgate on things.
var (
	QueryWords       = Count{"words per query", 256}
	FilterKeys       = Count{"keys per filter", 32}
	Facets           = Count{"facets per request", 16}
	ContextTerms     = Count{"terms per @context", 256}
	Buckets          = Count{"buckets per facet", 1000}
	UpstreamResults  = Count{"results per upstream registry", 100}
	UpstreamSearches = Count{"upstream searches in flight", 32}
	Connections      = Count{"connections", 4096}
	Requests         = Count{"requests in flight", 2048}
)
