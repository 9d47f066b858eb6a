package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

// manifestFacts are what alerts need to know of one record.
type manifestFacts struct {
	Index uint64 `json:"index"`
	// Signed says that its snapshot was not known to be bad or absent.
	Signed bool `json:"signed,omitzero"`
	// Keys are each publisher's last known, in this series.
	Keys []Key `json:"keys,omitempty"`
	// ContributorKeys are each contributor's and assessor's last known.
	ContributorKeys []Key `json:"contributorKeys,omitempty"`
	// Unproven are the signers for publishers whose keys the log lacked.
	Unproven []string `json:"unproven,omitempty"`
	// Authorized holds the thumbprints in the host's DID document, if the log kept that.
	Authorized []string `json:"authorized,omitzero"`
	// Withdrawn is the list of the last snapshot that verified.
	Withdrawn []Withdrawal `json:"withdrawn,omitempty"`
	// Artifacts are those that an observation kept, in order.
	Artifacts []catalog.Digest `json:"artifacts,omitempty"`
	// Served holds, by URL, what an observation found there that no entry pins.
	Served map[string]catalog.Digest `json:"served,omitempty"`
	// Entries holds the entries, nested ones too, by identifier.
	Entries map[string][]entryFacts `json:"entries,omitempty"`
}

type entryFacts struct {
	Type    string         `json:"type,omitempty"`
	Version string         `json:"version,omitempty"`
	URL     string         `json:"url,omitempty"`
	Digest  catalog.Digest `json:"digest,omitempty"`
	Content catalog.Digest `json:"content,omitempty"`
	// Served names the bytes of an unpinned nested manifest, if an observation saw them.
	Served catalog.Digest `json:"served,omitempty"`
	// Opened says that it is a nested manifest whose entries were compared.
	Opened bool `json:"opened,omitzero"`

	// Card names the last card that could be read, which may be an earlier
	// entry's, and Endpoints holds the origins in it.
	Card      catalog.Digest `json:"card,omitempty"`
	Endpoints []string       `json:"endpoints,omitempty"`

	// Signed says that the publisher's signature was not known to be bad or absent.
	Signed       bool          `json:"signed,omitzero"`
	Contributors []string      `json:"contributors,omitempty"`
	Attestations []attestation `json:"attestations,omitempty"`
	// Authentic names the contributions that their signers' keys have made, and Forged those that raised an alert.
	Authentic []string `json:"authentic,omitempty"`
	Forged    []string `json:"forged,omitempty"`
}

type attestation struct {
	Issuer string `json:"issuer"`
	Type   string `json:"type"`
}

func (a attestation) compare(b attestation) int {
	return cmp.Or(cmp.Compare(a.Issuer, b.Issuer), cmp.Compare(a.Type, b.Type))
}

// shorten bounds a manifest's text for the state. Distinct texts stay distinct.
func shorten(s string) string {
	const most = 400
	if len(s) <= most {
		return strings.Clone(s) // or it would keep the whole manifest in memory
	}
	return fmt.Sprint(text.Shorten(s, most), catalog.Sum([]byte(s)))
}

// facts returns all but the entries. What a record cannot show is carried over
// from previous, the last of its series.
func (v *view) facts(previous *manifestFacts) *manifestFacts {
	m := &manifestFacts{
		Index:     v.Index,
		Signed:    mayBeValid(v.snapshot.Verdict),
		Keys:      slices.Clone(v.keys),
		Unproven:  slices.Sorted(maps.Keys(v.unproven)),
		Withdrawn: previous.Withdrawn,
		Entries:   map[string][]entryFacts{},
	}
	signing := byPublisher(v.keys)
	for _, k := range previous.Keys {
		if signing[siteOf(k.Signer)] == nil {
			m.Keys = append(m.Keys, k)
		}
	}
	did := identity.DIDPrefix + signingName(v.manifest, v.Leaf.Host)
	if doc, err := didweb.ParseDocument(v.evidence.DIDDocuments[did]); err == nil {
		m.Authorized = thumbprints(doc)
	}
	if v.snapshot.Status == verify.Verified {
		m.Withdrawn = withdrawalsOf(v.manifest, v.snapshot.Signer)
	}
	if !v.isRelease() {
		m.Artifacts = v.evidence.Artifacts
		m.Served = map[string]catalog.Digest{}
		for url, digest := range v.evidence.Served {
			m.Served[shorten(url)] = digest
		}
	}
	return m
}

// thumbprints never returns nil, which stands for a document that is not known.
func thumbprints(doc *didweb.Document) []string {
	list := []string{}
	for _, k := range doc.Keys() {
		list = append(list, k.Thumbprint)
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// facts returns all but the endpoints.
func (e *entry) facts() entryFacts {
	f := entryFacts{
		Type:    shorten(e.Type()),
		Version: shorten(e.Version()),
		URL:     shorten(e.URL()),
		Digest:  catalog.Digest(shorten(string(e.Digest()))),
		Content: catalog.Digest(shorten(string(e.content()))),
		Opened:  e.Nested != nil,
		Signed:  e.judged.Authentic() || lacksKeys(e.judged.Verdict()),
	}
	verdicts := e.judged.Signatures() // in the same order, or none
	for i, t := range claims.OfEntry(e.Entry.Entry) {
		if t.Signature == nil || t.Signature.JWS == "" {
			continue
		}
		issuer := shorten(t.Signature.Signer)
		if identity.Aligned(issuer, e.Publisher()) {
			// A publisher that moves to another of its identities keeps its claims.
			issuer = shorten(e.Publisher())
		} else {
			f.Contributors = append(f.Contributors, issuer)
		}
		// What only a dead trust manifest lists counts for no consumer.
		if i >= len(verdicts) || !mayBeValid(verdicts[i].Verdict) {
			continue
		}
		for a := range t.Attestations.Elements() {
			typ := shorten(a.Get("type").Text())
			if verdicts[i].Role != verify.Publisher || !e.statedTypes[typ] {
				f.Attestations = append(f.Attestations, attestation{issuer, typ})
			}
		}
	}
	// A statement is its assessor's word, and not that of the publisher who lists it.
	f.Attestations = slices.AppendSeq(f.Attestations, maps.Keys(e.stated))
	slices.Sort(f.Contributors)
	f.Contributors = slices.Compact(f.Contributors)
	slices.SortFunc(f.Attestations, attestation.compare)
	f.Attestations = slices.Compact(f.Attestations)
	return f
}

// cardTypes returns the kinds of card that an entry's artifact may be. A
// consumer's policy can have plain JSON read as either.
func cardTypes(e *catalog.Entry) []mediatype.Type {
	switch t := mediatype.Parse(e.Type()); {
	case t.IsCard():
		return []mediatype.Type{t}
	case t == mediatype.JSON:
		return []mediatype.Type{mediatype.MCPCard, mediatype.A2ACard}
	}
	return nil
}

// endpointOrigins returns, in order, where an entry's card sends a client. It
// reports false if the artifact is no card.
func endpointOrigins(e *catalog.Entry, artifact []byte) (origins []string, isCard bool) {
	for _, t := range cardTypes(e) {
		c, err := card.Read(t, artifact, e.URL())
		if err != nil {
			continue
		}
		isCard = true
		for _, endpoint := range c.Endpoints {
			origins = append(origins, originOf(endpoint.URL))
		}
		// A client that reads the card for itself may connect to these too.
		for _, omitted := range c.Omitted {
			origins = append(origins, originOf(omitted.URL))
		}
	}
	slices.Sort(origins)
	origins = slices.DeleteFunc(slices.Compact(origins), func(o string) bool { return o == "" })
	return origins, isCard
}

// originOf returns the origin of a URL. Of a template, or anything else that is
// no URL, it returns all that comes before the path.
func originOf(url string) string {
	if o, err := origin.Parse(url); err == nil {
		return shorten(o.String())
	}
	scheme, rest, found := strings.Cut(url, "://")
	if !found {
		return shorten(url)
	}
	host, _, _ := strings.Cut(rest, "/")
	return shorten(scheme + "://" + host)
}
