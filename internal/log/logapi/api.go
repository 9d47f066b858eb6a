// Package logapi is both ends of a log's HTTP interface, which docs/log.md describes.
//
// The checkpoint is served with "Cache-Control: no-cache". Any tile that it covers is served, in any width, and is
// immutable, as is a blob, which is always application/octet-stream. A client whose request is too large sends the
// manifest again without its artifacts.
package logapi

const (
	// The names of the parts of a multipart POST /add.
	manifestPart = "manifest"
	artifactPart = "artifact"

	// outcomeHeader says what became of a release whose proof is the body.
	outcomeHeader = "Ardlog-Outcome"
	added         = "added"
	existing      = "existing"
	superseded    = "superseded"

	problemType = "application/problem+json"
)

// A refusal is an RFC 9457 problem.
type refusal struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Hint   string `json:"hint,omitempty"`
}
