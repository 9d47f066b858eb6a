package limit

// The bounds on the bytes of an MCP connection.
var (
	Message       = Size{"message size", 16 << 20}
	Answer        = Size{"bytes per answer", 256 << 20}
	ToolList      = Size{"tool list size", 16 << 20}
	OAuthDocument = Size{"OAuth document size", 1 << 20}
)

// The bounds on the things of an MCP connection.
var (
	ClientRequests = Count{"requests in flight per client", 256}
	EntryRequests  = Count{"requests in flight per entry", 4096}
	Batch          = Count{"messages per batch", 100}
	AnswerMessages = Count{"messages per answer", 100_000}
	Definitions    = Count{"tools or prompts per list", 10_000}
	ListPages      = Count{"pages per tool list", 1000}
	SSESessions    = Count{"SSE sessions per entry", 1024}
)
