package identity

import "strings"

// A Profile holds all that differs between the kinds of signer.
type Profile interface {
	// Name is the "profile" of a signature object, or "" for an unknown kind of signer.
	Name() string
	// IdentityType is the "identityType" of an ARD trust manifest.
	IdentityType() string
	// Certified reports whether the signer's key comes in a short-lived
	// certificate, under roots that the verifier names. Otherwise its domain
	// publishes the key.
	Certified() bool
	// SpeaksForDomain reports whether an authenticated signer may sign for its
	// whole domain, given the patterns that the verifier lists.
	SpeaksForDomain(signer string, listed []string) bool
	// IsHost reports whether signer may sign a manifest whose host.identifier is host.
	IsHost(signer, host string) bool
	// KeyName names what must stay the same from one release to the next.
	KeyName(signer, thumbprint string) string
}

// The known profiles.
var (
	DIDWeb Profile = didWeb{}
	SPIFFE Profile = spiffe{}
)

// ProfileOf returns the profile that fits a signer. It is never nil.
func ProfileOf(signer string) Profile {
	switch {
	case strings.HasPrefix(signer, SPIFFEPrefix):
		return SPIFFE
	case strings.HasPrefix(signer, DIDPrefix):
		return DIDWeb
	}
	return unknown{}
}

type didWeb struct{}

func (didWeb) Name() string                             { return "did-web-v1" }
func (didWeb) IdentityType() string                     { return "did" }
func (didWeb) Certified() bool                          { return false }
func (didWeb) SpeaksForDomain(string, []string) bool    { return true }
func (didWeb) IsHost(signer, host string) bool          { return signer == host }
func (didWeb) KeyName(signer, thumbprint string) string { return signer + "#" + thumbprint }

type spiffe struct{}

// Name is only a name, and is never fetched.
func (spiffe) Name() string         { return "https://github.com/ardsign/ardsign/profiles/spiffe-x509-v1" }
func (spiffe) IdentityType() string { return "spiffe" }
func (spiffe) Certified() bool      { return true }

// SpeaksForDomain needs a listing, since every workload of a trust domain has an SVID.
func (spiffe) SpeaksForDomain(signer string, listed []string) bool { return Match(listed, signer) }

// IsHost takes any name of the trust domain, since a host is no single workload.
func (spiffe) IsHost(signer, host string) bool {
	return signer == host || Domain(signer) != "" && Domain(signer) == Domain(host)
}

// KeyName is the ID alone, since a workload's key changes by the hour.
func (spiffe) KeyName(signer, _ string) string { return signer }

// An unknown signer is never authenticated, so it has no authority to describe.
type unknown struct{ didWeb }

func (unknown) Name() string                          { return "" }
func (unknown) SpeaksForDomain(string, []string) bool { return false }
