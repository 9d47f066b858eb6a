package tlog

import (
	stdjson "encoding/json"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// Evidence is what the log relied on when it admitted a manifest. It lets an
// audit check a release after its keys are gone, and is only the log's word
// for what those keys were.
type Evidence struct {
	// JWS is the snapshot's, which the signed bytes leave out.
	JWS string `json:"jws,omitempty"`
	// DIDDocuments holds the document of each DID.
	DIDDocuments map[string]stdjson.RawMessage `json:"didDocuments,omitempty"`
	// SPIFFERoots holds the DER certificates of each trust domain.
	SPIFFERoots map[string][][]byte `json:"spiffeRoots,omitempty"`
	// Local lists each DID whose document came from a file, not from its domain.
	Local []string `json:"local,omitempty"`
	// Artifacts lists, in order, the artifacts that the log stored with the
	// leaf. A reader thus tells one that is lost from one that was never kept.
	// The log may hold others: older leaves list none.
	Artifacts []catalog.Digest `json:"artifacts,omitempty"`
	// Served holds, for an observation, the digest of what each URL served
	// whose entry does not pin it by SHA-256.
	Served map[string]catalog.Digest `json:"served,omitempty"`
}

// Marshal returns the canonical JSON (RFC 8785) that the log stores.
func (e Evidence) Marshal() ([]byte, error) { return jsondoc.Marshal(e) }

// ParseEvidence reads what [Evidence.Marshal] wrote.
func ParseEvidence(data []byte) (Evidence, error) {
	var e Evidence
	if err := json.Unmarshal(data, &e); err != nil {
		return Evidence{}, fmt.Errorf("the evidence is unreadable: %w", err)
	}
	return e, nil
}
