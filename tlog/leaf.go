// Package tlog reads a transparency log of manifest releases, and verifies its
// proofs offline.
//
// The log is a C2SP tlog-tiles directory with one addition, a folder of blobs
// named by their digests:
//
//	checkpoint          the signed size and root hash (c2sp.org/tlog-checkpoint)
//	tile/…              hashes and leaves (c2sp.org/tlog-tiles)
//	blob/sha256/<hex>   manifests, their [Evidence], and small artifacts
//
// A [Policy] says which checkpoints to believe. A proof shows that the log
// recorded a manifest, and says nothing of its signatures: see package verify.
package tlog

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// A Kind says on whose word a leaf was added.
type Kind string

const (
	// Release is a manifest whose snapshot signature the log verified.
	Release Kind = "release"
	// Observation is what a monitor saw a domain serve. It never counts as logged.
	Observation Kind = "observation"
)

// Known reports whether this version of the package can read leaves of kind k.
// A reader proves any other leaf, counts it and skips it. That hides no release,
// since only a [Release] ever counts as logged.
func (k Kind) Known() bool { return k == Release || k == Observation }

// A Leaf is one record of the log. It is stored as canonical JSON (RFC 8785):
//
//	{"evidence":"sha256:…","host":"acme.example","kind":"release","manifest":"sha256:…",
//	 "signer":"did:web:acme.example","time":"2026-12-25T10:00:00Z",
//	 "url":"https://acme.example/.well-known/ard.json","v":1}
type Leaf struct {
	V    int    `json:"v"` // always 1
	Kind Kind   `json:"kind"`
	Host string `json:"host"` // a domain
	// URL tells a host's manifests apart. A release has it from its signed root.
	URL string `json:"url,omitempty"`
	// Signer signed the snapshot. An observation may have none.
	Signer string `json:"signer,omitempty"`
	// Manifest names the blob that holds the snapshot's signed bytes.
	Manifest catalog.Digest `json:"manifest"`
	// Evidence names the blob that holds an [Evidence]. An observation may have none.
	Evidence catalog.Digest `json:"evidence,omitempty"`
	// Time is the log's clock at admission, to the second.
	Time time.Time `json:"time"`
}

// Marshal returns the bytes that the log stores and hashes.
func (l Leaf) Marshal() ([]byte, error) {
	if err := l.check(); err != nil {
		return nil, err
	}
	l.Time = l.Time.UTC().Truncate(time.Second)
	data, err := jsondoc.Marshal(l)
	if len(data) > math.MaxUint16 {
		return nil, errors.New("the leaf is over the 64 KiB that a log can store")
	}
	return data, err
}

// ParseLeaf accepts exactly the bytes that [Leaf.Marshal] returns. A leaf thus
// has one spelling, and cannot hide from a search for its host.
//
// A later version may add kinds of leaf. For a JSON object whose kind is not
// [Kind.Known], ParseLeaf returns a Leaf that has only its Kind, and no error.
// A known kind in an unknown version is an error, since it may be a release.
func ParseLeaf(data []byte) (Leaf, error) {
	var l Leaf
	err := json.Unmarshal(data, &l)
	if err != nil || !l.Kind.Known() {
		// Another kind may give the same names to members of other types.
		if kind := kindOf(data); kind != "" && !kind.Known() {
			return Leaf{Kind: kind}, nil
		}
	}
	if err != nil {
		return Leaf{}, fmt.Errorf("the leaf is unreadable: %w", err)
	}
	canonical, err := l.Marshal()
	if err != nil {
		return Leaf{}, err
	}
	if !bytes.Equal(canonical, data) {
		return Leaf{}, errors.New("the leaf is not in canonical form")
	}
	return l, nil
}

// kindOf returns the kind of a leaf, or "" if it has none or several.
func kindOf(data []byte) Kind {
	var head struct {
		Kind Kind `json:"kind"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return ""
	}
	return head.Kind
}

func (l Leaf) check() error {
	switch {
	case l.V != 1:
		return fmt.Errorf("the leaf has version %d, and only 1 is known", l.V)
	case !l.Kind.Known():
		return fmt.Errorf("the leaf is of the unknown kind %q", text.Shorten(string(l.Kind), 40))
	case !identity.IsDomain(l.Host):
		return fmt.Errorf("the leaf's host %q is not a lower-case domain", text.Shorten(l.Host, 300))
	case l.Kind == Release && identity.Domain(l.Signer) != l.Host:
		return fmt.Errorf("the leaf's signer %q cannot speak for %s", text.Shorten(l.Signer, 300), l.Host)
	case !isBlobName(l.Manifest):
		return errors.New("the leaf's manifest is not a sha256 digest")
	case !isBlobName(l.Evidence) && (l.Kind == Release || l.Evidence != ""):
		return errors.New("the leaf's evidence is not a sha256 digest")
	case l.Time.IsZero():
		return errors.New("the leaf has no time")
	}
	return nil
}

func isBlobName(d catalog.Digest) bool {
	_, err := catalog.ParseDigest(string(d))
	return err == nil && strings.HasPrefix(string(d), "sha256:")
}

// BlobPath returns where a log keeps the blob of a SHA-256 digest, or "" for
// any other string.
func BlobPath(d catalog.Digest) string {
	if !isBlobName(d) {
		return ""
	}
	return "blob/" + strings.Replace(string(d), ":", "/", 1)
}
