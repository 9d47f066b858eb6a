// Package claimsfile reads and edits ardsign.claims.yaml, the committed file in
// which a project says all that it claims beside its entries:
//
//	version: 1
//	keys:
//	  - id: did:web:acme.example#…
//	    publicKey: MFkwEwYH…
//	all:
//	  attestations:
//	    - type: SOC2-Type2
//	      uri: https://acme.example/soc2.pdf
//	entries:
//	  urn:air:acme.example:notes:
//
//	  urn:air:acme.example:weather:
//	    withdrawn:
//	      - version: 1.1.0
//	        reason: compromised
//
// Each entry has a line of its own even while nothing is claimed of it, and a blank
// line after it, so that git can merge the edits of two entries.
package claimsfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/yamldoc"
)

// Name is the file's name, beside ardsign.yaml.
const Name = "ardsign.claims.yaml"

const version = 1

// A File is all that a project claims.
type File struct {
	Version int `yaml:"version"`
	// Keys are those that did.json authorizes.
	Keys []Key `yaml:"keys,omitempty"`
	// KeysEdited is like [Section.Edited], for the keys.
	KeysEdited time.Time `yaml:"keysEdited,omitempty"`
	// FormerLogs holds the public keys of the logs before the present one, oldest first.
	FormerLogs []string `yaml:"formerLogs,omitempty"`
	// SampleKeys lists the paths in the site whose private keys are meant to be public.
	SampleKeys []string `yaml:"sampleKeys,omitempty"`
	// All holds the attestations of every entry that the project publishes.
	All     Section             `yaml:"all"`
	Entries map[string]*Section `yaml:"entries"`

	// read is the file as it was read, with its comments.
	read *yaml.Node
}

// A Section is what is claimed of one identifier, or of all.
type Section struct {
	// Edited says when a command last changed the attestations of a type, or a party's
	// contributions. It tells a claim that was taken back from one that an old checkout never had.
	Edited       map[string]time.Time `yaml:"edited,omitempty"`
	Attestations []Attestation        `yaml:"attestations,omitempty"`
	// Except holds the [Attestation.Name] of those that are not for this identifier, though
	// they are for all or the manifest states them.
	Except []string `yaml:"except,omitempty"`
	// Contributions are other parties' trust manifests.
	Contributions []Contribution `yaml:"contributions,omitempty"`
	Withdrawn     []Withdrawal   `yaml:"withdrawn,omitempty"`
	// Restored holds the withdrawals that were undone.
	Restored []Withdrawal `yaml:"restored,omitempty"`
}

// A Withdrawal takes back one version of an entry or, if Version is "", every one.
type Withdrawal struct {
	Version string `yaml:"version,omitempty"`
	Reason  string `yaml:"reason,omitempty"`
	Time    string `yaml:"time,omitempty"`
	// Unlogged is the publisher's word that the release exists, though its log does not have it.
	Unlogged bool `yaml:"unlogged,omitempty"`
}

// Listing is the key in [Section.Edited] for an entry that was listed again.
const Listing = "entry"

// Touch records an edit of the attestations of a type, or of a party's contributions.
func (s *Section) Touch(typeOrParty string) {
	if s.Edited == nil {
		s.Edited = map[string]time.Time{}
	}
	s.Edited[typeOrParty] = Now()
}

// Now dates an edit finely enough to be compared with a snapshot.
func Now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// Withdrawal returns the section's withdrawal of exactly that version, or nil.
func (s Section) Withdrawal(version string) *Withdrawal {
	i := slices.IndexFunc(s.Withdrawn, func(w Withdrawal) bool { return w.Version == version })
	if i < 0 {
		return nil
	}
	return &s.Withdrawn[i]
}

// New returns a file that claims nothing.
func New() *File { return &File{Version: version, Entries: map[string]*Section{}} }

var format = &yamldoc.Format{
	Shape:  "it is one YAML document that starts with version: 1",
	Values: limit.ConfigValues,
}

// Parse reads the file of the project that publishes domain.
func Parse(data []byte, domain string) (*File, error) {
	root, err := format.Load(data)
	if err != nil {
		return nil, err
	}
	f := &File{read: root.Node}
	if err := root.Load(f, yaml.WithKnownFields()); err != nil {
		return nil, problem.BadInput.Errorf("%s", strings.Join(strings.Fields(err.Error()), " "))
	}
	if f.Version != version {
		return nil, problem.BadInput.Errorf("it has version %d, and this ardsign reads version %d", f.Version, version)
	}
	if f.Entries == nil {
		f.Entries = map[string]*Section{}
	}
	return f, f.check(domain)
}

func (f *File) check(domain string) error {
	for _, key := range f.Keys {
		if _, err := key.Public(); err != nil {
			return err
		}
	}
	if len(f.All.Except)+len(f.All.Contributions)+len(f.All.Withdrawn)+len(f.All.Restored) > 0 {
		return problem.BadInput.Errorf("all: only attestations can be for every entry")
	}
	if err := f.All.check(); err != nil {
		return fmt.Errorf("all: %w", err)
	}
	for _, identifier := range f.Identifiers() {
		section := f.Of(identifier)
		if err := section.check(); err != nil {
			return fmt.Errorf("%s: %w", identifier, err)
		}
		publisher, _ := catalog.Publisher(identifier)
		if publisher != domain && len(section.Attestations)+len(section.Withdrawn) > 0 {
			return problem.BadInput.Errorf("%s is not an identifier of %s", identifier, domain).
				WithHint("write it whole, as in urn:air:%s:NAME", domain)
		}
	}
	return nil
}

func (s Section) check() error {
	for _, a := range s.Attestations {
		if err := a.check(); err != nil {
			return err
		}
	}
	for _, c := range s.Contributions {
		if _, err := parseObject(c.TrustManifest); err != nil {
			return fmt.Errorf("a contribution's trustManifest: %w", err)
		}
	}
	for _, w := range s.Withdrawn {
		if strings.TrimSpace(w.Reason) == "" {
			return errors.New("a withdrawal needs a reason")
		}
	}
	return nil
}

// Identifiers returns those that have a section, in order.
func (f *File) Identifiers() []string { return slices.Sorted(maps.Keys(f.Entries)) }

// Knows reports whether an identifier has a section.
func (f *File) Knows(identifier string) bool {
	_, found := f.Entries[identifier]
	return found
}

// Of returns what is claimed of an identifier, for reading.
func (f *File) Of(identifier string) Section {
	if section := f.Entries[identifier]; section != nil {
		return *section
	}
	return Section{}
}

// Section returns the section of an identifier, and starts one if there is none.
func (f *File) Section(identifier string) *Section {
	if f.Entries[identifier] == nil {
		f.Entries[identifier] = &Section{}
	}
	return f.Entries[identifier]
}
