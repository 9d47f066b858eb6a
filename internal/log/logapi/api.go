// Package logapi is both ends of a log's HTTP interface, which docs/log.md describes.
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
