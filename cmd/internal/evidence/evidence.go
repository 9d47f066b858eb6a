// Package evidence writes and reads the file of --evidence: a report, and all
// that the run which made it has read.
//
// The file is a zip whose members are stored, not compressed:
//
//	run.json     a [Run]: the command, its time and its settings
//	report.json  the report, as --json prints it
//	files/…      the policy, the lock and the other files that run.json names
//	answers/…    each answer of the network, and each other input, as package fetch archives it
//
// The zip's comment ends with the SHA-256 of every byte before that, in hex. It shows
// damage and edits. It is no signature, since whoever edits the file can compute it again.
//
// An answer is named by the SHA-256 of its URL and Accept header. It is a line of JSON, with the url, status and
// header, any failure, and a summary in place of a large body, and then the body. Header values are read as Latin-1.
// An input that is no request, such as a DNS answer or the state's excerpt, has a name in place of a URL.
//
// The file holds one answer to each request, so a replay may differ if a site answered one in two ways during the run.
// The query of a source or a redirect is stored as a digest. Of the state, the file holds only what concerns the
// publishers that the run met. The evidence of history holds every leaf, which proves that none is left out.
package evidence

import (
	"errors"
	"slices"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
)

// version is that of the format.
const version = 1

const (
	runName     = "run.json"
	reportName  = "report.json"
	filesPrefix = "files/"
	// answersPrefix comes before the names that package fetch gives.
	answersPrefix = "answers/"
	// sealPrefix starts the zip's comment.
	sealPrefix = "ardsign evidence sha256:"
	sealLength = 64
)

// A Command is one that records evidence.
type Command string

// The commands.
const (
	Verify  Command = "verify"
	Filter  Command = "filter"
	History Command = "history"
)

// A Run is all that a command was told. It is the recorder's word.
type Run struct {
	Version int     `json:"version"`
	Command Command `json:"command"`
	// Tool is the version of the program that recorded it.
	Tool string `json:"tool"`
	// Recorded is when that was, and Time the moment as of which it judged.
	Recorded time.Time `json:"recorded"`
	Time     time.Time `json:"time"`
	// At is the value of --at.
	At string `json:"at,omitempty"`
	// FromFiles says that --offline, --map or --did-doc put files in the place of the network.
	FromFiles bool     `json:"fromFiles,omitzero"`
	Sources   []Source `json:"sources"`

	// These name members of the file. LogVKey may also be a key itself.
	Policy       string   `json:"policy,omitempty"`
	Lock         string   `json:"lock,omitempty"`
	SigstoreRoot string   `json:"sigstoreRoot,omitempty"`
	DIDDocs      []string `json:"didDocs,omitempty"`
	LogPolicy    string   `json:"logPolicy,omitempty"`
	LogVKey      string   `json:"logVkey,omitempty"`

	// The rest are the flags of the same names.
	Log           string   `json:"log,omitempty"`
	URL           string   `json:"url,omitempty"`
	Output        string   `json:"output,omitempty"`
	SPIFFEIDs     []string `json:"spiffeIds,omitempty"`
	AllowPrivate  []string `json:"allowPrivate,omitempty"`
	Vars          []string `json:"vars,omitempty"`
	AllowUnpinned bool     `json:"allowUnpinned,omitzero"`
	AllRoutes     bool     `json:"allRoutes,omitzero"`
	DNS           bool     `json:"dns,omitzero"`
	State         bool     `json:"state,omitzero"`
	MaxSigners    int      `json:"maxSigners,omitzero"`
	ValidFor      Span     `json:"validFor,omitzero"`
	Grace         Span     `json:"grace,omitzero"`
}

// check bounds what a replay of r holds in memory by the size of its file.
func (r *Run) check() error {
	if err := limit.EvidenceSources.Check(int64(len(r.Sources))); err != nil {
		return err
	}
	members := slices.Clone(r.DIDDocs)
	for _, s := range r.Sources {
		if s.Manifest != "" {
			members = append(members, s.Manifest)
		}
	}
	slices.Sort(members)
	if count := len(members); len(slices.Compact(members)) < count {
		return errors.New("it names one member twice")
	}
	return nil
}

// A Span is a duration that is stored as a flag would give it, such as "14d".
type Span time.Duration

// MarshalText implements [encoding.TextMarshaler].
func (s Span) MarshalText() ([]byte, error) { return []byte(text.Duration(time.Duration(s))), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Span) UnmarshalText(data []byte) error {
	d, err := text.ParseDuration(string(data))
	*s = Span(d)
	return err
}

// A Source is a domain, a URL with its query veiled, or the name of a file.
type Source struct {
	Name string `json:"name"`
	// Manifest is the member that holds the file.
	Manifest string `json:"manifest,omitempty"`
	// Proof says that its log proof was read from a file.
	Proof bool `json:"proof,omitzero"`
}
