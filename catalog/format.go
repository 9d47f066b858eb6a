package catalog

// A Format is one of the four ways in which a detached JWS is stored.
type Format string

const (
	// AICatalog signs an element of "trustManifests".
	AICatalog Format = "ai-catalog"
	// ARD signs the singular "trustManifest".
	ARD Format = "ard"
	// WholeEntry signs an entry, and is stored where ARD's signature is.
	WholeEntry Format = "whole-entry"
	// Snapshot signs a manifest.
	Snapshot Format = "snapshot"
)
