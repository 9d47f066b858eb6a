package limit

// The bounds on bytes.
var (
	Manifest    = Size{"manifest size", 64 << 20}
	Artifact    = Size{"artifact size", 256 << 20}
	Attestation = Size{"attestation size", 256 << 20}
	Inline      = Size{"inline attestation size", 64 << 10}
	Retained    = Size{"retained bytes", 256 << 20}
	DIDDocument = Size{"DID document size", 1 << 20}
	Bundle      = Size{"bundle size", 1 << 20}
	Proof       = Size{"proof size", 1 << 20}
	Policy      = Size{"policy size", 1 << 20}
	Key         = Size{"key size", 1 << 20}
	Page        = Size{"page size", 8 << 20}
	SearchPage  = Size{"search page size", 8 << 20}
	Lock        = Size{"lock file size", 64 << 20}
	LockCopy    = Size{"lock file copy size", 64 << 10}
	CELMember   = Size{"CEL member size", 1 << 20}
	State       = Size{"state file size", 256 << 20}
	Unreleased  = Size{"unreleased file size", 16 << 20}
	LogArtifact = Size{"logged artifact size", 1 << 20}
	LogBlob     = Size{"log blob size", 64 << 20}
	LogRequest  = Size{"log request size", 16 << 20}
	LogURL      = Size{"logged URL size", 2 << 10}
	LogTile     = Size{"log tile size", 256 * (2 + 65535)}
)

// The bounds on things.
var (
	Depth          = Count{"JSON depth", 128}
	Entries        = Count{"entries per manifest", 200_000}
	TrustManifests = Count{"trust manifests per entry", 32}
	Attestations   = Count{"attestations per trust manifest", 64}
	Claims         = Count{"trust manifests and attestations per manifest", 400_000}
	Members        = Count{"members per trust manifest", 256}
	Signers        = Count{"signers per manifest", 500}
	NestingDepth   = Count{"nesting depth", 4}
	Nested         = Count{"nested manifests", 100}
	PolicyValues   = Count{"YAML values and aliases", 200_000}
	CELCost        = Count{"CEL cost", 100_000}
	Redirects      = Count{"redirects", 3}
	Referrals      = Count{"referrals", 5}
	Candidates     = Count{"addresses per discovery route", 8}
	Findings       = Count{"lint findings", 100_000}
	Retries        = Count{"retries", 3}
	SearchPages    = Count{"search pages", 50}
	SearchResults  = Count{"results per search page", 1000}
	DiffChanges    = Count{"changes per diff", 1000}
	ReleaseChanges = Count{"changed members per release", 10_000}
	LogPolicyItems = Count{"logs, witnesses and groups per log policy", 256}
	FormerLogs     = Count{"former logs", 16}
)

// The bounds of a run. Those of one source are above all that the limits on a
// manifest and its nested manifests let it ask for.
//
// Each source has a reserve that the others cannot use up: one request in flight, 10,000 requests and 1 GiB fetched,
// and 512 KiB each of HeldManifests and Retained. In HeldManifests an entry counts as 1 KiB beside its text, and one
// manifest for at most 192 MiB, so that it always fits alone. A body over 256 KiB or 4,096 JSON values waits to be
// parsed: 32 MiB at a time, a value counted as 1 KiB, and a larger body alone.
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

// The bounds on an MCP Server Card or an A2A Agent Card.
var (
	Card        = Size{"card size", 4 << 20}
	EndpointURL = Size{"endpoint URL size", 8 << 10}
	Arguments   = Size{"package arguments size", 32 << 10}
	Endpoints   = Count{"endpoints per card", 100}
)

// The bounds on what Sigstore hands over. A bundle may hold a whole SBOM.
var (
	SigstoreBundle = Size{"Sigstore bundle size", 16 << 20}
	SigstoreRoot   = Size{"Sigstore trusted root size", 4 << 20}
)

// The bounds on what is looked at before it is published. What lies past them is not read.
var (
	PageStart     = Size{"start of a page", 256 << 10}
	SearchedFile  = Size{"bytes searched per file", 64 << 20}
	SearchedMedia = Size{"bytes searched per media file", 64 << 10}
	Unpacked      = Size{"bytes unpacked per file", 256 << 20}
	Wrappings     = Count{"archives and encodings around a key", 6}
)

// The bounds on a configuration file.
var (
	Config       = Size{"configuration size", 4 << 20}
	ConfigValues = Count{"values per configuration", 200_000}
	ClientConfig = Size{"client configuration size", 64 << 20}
)

// UnreadAttestations bounds the attestations with unknown bytes that a CEL
// expression may see, since it is run with and without each, in every combination.
var UnreadAttestations = Count{"unread attestations per expression", 10}

// The bounds on what a state keeps: of one publisher, of all that the user never
// named, of one refresh of a source, and of one log. A first tool list that does not fit
// is not shown. What waits for review has as much again for each publisher.
var (
	PublisherState = Size{"state per publisher", 4 << 20}
	UnnamedState   = Size{"state of unnamed publishers", 16 << 20}
	Evidence       = Size{"evidence per source", 128 << 20}
	LogLeaves      = Size{"remembered leaves per log", 64 << 20}
)

// The bounds on a file of evidence, on its zip directory, and on its members.
var (
	EvidenceFile      = Size{"evidence file size", 2 << 30}
	EvidenceDirectory = Size{"evidence directory size", 32 << 20}
	EvidenceReport    = Size{"evidence report size", 256 << 20}
	EvidenceRun       = Size{"evidence settings size", 16 << 20}
	EvidenceSources   = Count{"evidence sources", 20_000}
	EvidenceHead      = Size{"evidence answer head size", 2 << 20}
	// EvidenceSummed is the size past which evidence holds only the digest of a body that was read for that alone.
	EvidenceSummed = Size{"evidence summed body size", 1 << 20}
)

// The bounds on what one pass of a monitor takes from all its sites together.
var (
	ObservedPerPass  = Size{"observations per run", 64 << 20}
	EndpointsPerPass = Size{"endpoints per run", 64 << 20}
)

// The bounds on the bytes of an MCP connection.
var (
	Message       = Size{"message size", 16 << 20}
	Answer        = Size{"bytes per answer", 256 << 20}
	Cookies       = Size{"cookies per session", 16 << 10}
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
	Sessions       = Count{"sessions remembered per entry", 4096}
	ListPages      = Count{"pages per tool list", 1000}
	SSESessions    = Count{"SSE sessions per entry", 1024}
)

// The bounds of ardgate on bytes.
var (
	RegistryRequest = Size{"registry request size", 64 << 10}
	IndexedText     = Size{"indexed text size", 16 << 10}
	A2ARequest      = Size{"A2A request size", 16 << 20}
	BytesInFlight   = Size{"bytes in flight", 32 << 20}
	// SmallMessage is how much of a message does not count against BytesInFlight.
	SmallMessage = Size{"small message size", 16 << 10}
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
	KnownCallers     = Count{"callers remembered", 100_000}
	Connections      = Count{"connections", 4096}
	Requests         = Count{"requests in flight", 2048}
)
