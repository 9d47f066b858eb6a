package audit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/log/series"
)

// A publisher is all that a host's records have shown, across its manifests. It
// is enough to judge the next record by, so the past is never read again.
type publisher struct {
	// Released comes from releases alone. A release is held against it, so
	// that an observation neither hides an alert from a release nor causes one.
	Released *baseline `json:"released"`
	// Observed comes from records of both kinds. It is nil until there is an observation.
	Observed *baseline `json:"observed,omitzero"`
}

// A baseline is what a run of records leaves to compare the next with. Its
// values are never changed in place, so clones share them.
type baseline struct {
	// Manifests holds the last record of each series.
	Manifests map[string]*manifestFacts `json:"manifests,omitempty"`
	// Keys are those in use. One is dropped when a manifest replaces it.
	Keys []Key `json:"keys,omitempty"`
	// Absent holds, as last listed, each identifier that the last manifest to
	// list it has dropped. An older manifest may still list it.
	Absent map[string][]entryFacts `json:"absent,omitempty"`
	// Contents holds, by [versionKey], what each version was last pinned to, in order.
	Contents map[string][]catalog.Digest `json:"contents,omitempty"`
}

// seriesOf names a series alike for both names of a site.
func seriesOf(host, url string) string { return series.Of(origin.Site(host), url) }

func (l indexedLeaf) series() string { return seriesOf(l.Leaf.Host, l.Leaf.URL) }

func newPublisher() *publisher { return &publisher{Released: new(baseline).clone()} }

// clone returns a publisher that can be added to. p may be nil.
func (p *publisher) clone() *publisher {
	if p == nil {
		return newPublisher()
	}
	c := &publisher{Released: p.Released.clone()}
	if p.Observed != nil {
		c.Observed = p.Observed.clone()
	}
	return c
}

func (b *baseline) clone() *baseline {
	return &baseline{
		Manifests: cloneMap(b.Manifests), Keys: b.Keys, Absent: cloneMap(b.Absent), Contents: cloneMap(b.Contents),
	}
}

// cloneMap never returns nil.
func cloneMap[V any](m map[string]V) map[string]V {
	c := make(map[string]V, len(m))
	maps.Copy(c, m)
	return c
}

// valid reports whether p rests only on leaves that were reported.
func (p *publisher) valid(wasReported func(index uint64) bool) bool {
	if p.Released == nil {
		return false
	}
	for _, b := range []*baseline{p.Released, p.all()} {
		for _, m := range b.Manifests {
			if m == nil || !wasReported(m.Index) {
				return false
			}
		}
	}
	return true
}

// all returns the baseline of records of both kinds.
func (p *publisher) all() *baseline { return cmp.Or(p.Observed, p.Released) }

// against returns the baselines that a leaf is held against, in order. For a
// release, observations speak only of what no release has shown.
func (p *publisher) against(l indexedLeaf) []*baseline {
	if l.isRelease() && p.Observed != nil {
		return []*baseline{p.Released, p.Observed}
	}
	return []*baseline{p.all()}
}

func (p *publisher) add(l indexedLeaf, m *manifestFacts) {
	if p.Observed == nil && !l.isRelease() {
		p.Observed = p.Released.clone()
	}
	if p.Observed != nil {
		p.Observed.add(l.series(), m)
	}
	if l.isRelease() {
		p.Released.add(l.series(), m)
	}
}

func (b *baseline) add(series string, m *manifestFacts) {
	replaced := cmp.Or(b.Manifests[series], new(manifestFacts))
	b.Manifests[series] = m
	b.replaceKeys(replaced.Keys, m.Keys)
	for identifier, entries := range replaced.Entries {
		if !b.listsAfter(replaced.Index, identifier) {
			b.Absent[identifier] = entries
		}
	}
	pinned := map[string][]catalog.Digest{}
	for identifier, entries := range m.Entries {
		delete(b.Absent, identifier)
		for _, e := range entries {
			key := versionKey(identifier, e.Version)
			if e.Content != "" && (e.Content != unopenedContent || b.Contents[key] == nil) {
				pinned[key] = append(pinned[key], e.Content)
			}
		}
	}
	for key, digests := range pinned {
		slices.Sort(digests)
		b.Contents[key] = digests
	}
}

// replaceKeys retires the keys that a manifest has stopped using, so that one
// that was rotated out raises an alert wherever it turns up again.
func (b *baseline) replaceKeys(old, now []Key) {
	dropped := setOf(slices.Concat(old, now))
	kept := slices.DeleteFunc(slices.Clone(b.Keys), func(k Key) bool { return dropped[k] })
	b.Keys = append(kept, now...)
}

func (b *baseline) listsAfter(index uint64, identifier string) bool {
	for _, m := range b.Manifests {
		if m.Index > index && len(m.Entries[identifier]) > 0 {
			return true
		}
	}
	return false
}

// newest returns the last record of any series, or nil.
func (b *baseline) newest() *manifestFacts {
	var newest *manifestFacts
	for _, m := range b.Manifests {
		if newest == nil || m.Index > newest.Index {
			newest = m
		}
	}
	return newest
}

// past returns what b knows of an identifier, for a record of a series.
func (b *baseline) past(series, identifier string) *past {
	own := b.Manifests[series]
	if own != nil && len(own.Entries[identifier]) == 0 {
		own = nil
	}
	// A manifest that is older than the series' own may be long out of use.
	var listing []*manifestFacts
	for _, m := range b.Manifests {
		if len(m.Entries[identifier]) > 0 && (own == nil || m.Index > own.Index) {
			listing = append(listing, m)
		}
	}
	slices.SortFunc(listing, func(x, y *manifestFacts) int { return cmp.Compare(x.Index, y.Index) })

	p := &past{inSeries: own != nil}
	for _, m := range listing {
		p.add(m.Entries[identifier])
	}
	p.add(b.Absent[identifier])
	if own != nil {
		p.add(own.Entries[identifier])
	}
	return p
}

// A past is what earlier records showed of one identifier.
type past struct {
	// entries are those of the record's own series if inSeries, and else the
	// newest that any manifest listed.
	entries  []entryFacts
	inSeries bool
	// byKey holds all listings of one type and version: the newest that fits the key.
	byKey map[entryKey][]*entryFacts

	urls, origins map[string]bool
	// endpoints is nil if no card was ever read.
	endpoints map[string]bool
}

func (p *past) add(entries []entryFacts) {
	if len(entries) == 0 {
		return
	}
	p.entries = entries
	if p.origins == nil {
		p.urls = map[string]bool{}
		p.origins = map[string]bool{}
	}
	for _, e := range entries {
		p.urls[e.URL] = true
		p.origins[originOf(e.URL)] = true
		if e.Card != "" {
			p.addEndpoints(e.Endpoints)
		}
	}
}

func (p *past) addEndpoints(origins []string) {
	if p.endpoints == nil {
		p.endpoints = map[string]bool{}
	}
	for _, o := range origins {
		p.endpoints[o] = true
	}
}

// predecessors returns the listings of the release that one of a type and version
// follows. There are several if nested manifests repeat it. One that is added beside
// others follows the newest of those, since a reader may well take it for their successor.
func (p *past) predecessors(typ, version string) []*entryFacts {
	if p.byKey == nil {
		p.index()
	}
	for _, key := range matchKeys("", typ, version) {
		if listings := p.byKey[key]; listings != nil {
			return listings
		}
	}
	return nil
}

func (p *past) index() {
	p.byKey = map[entryKey][]*entryFacts{}
	for i, e := range p.entries {
		keys := matchKeys("", e.Type, e.Version)
		listings := append(p.byKey[keys[0]], &p.entries[i])
		for _, key := range keys {
			if best := p.byKey[key]; best == nil || !card.Newer(best[0].Version, e.Version) {
				p.byKey[key] = listings
			}
		}
	}
}

// byPublisher groups keys by the site that they sign for.
func byPublisher(keys []Key) map[string][]Key {
	groups := map[string][]Key{}
	for _, k := range keys {
		site := siteOf(k.Signer)
		groups[site] = append(groups[site], k)
	}
	return groups
}

func siteOf(signer string) string { return origin.Site(identity.Domain(signer)) }

func setOf[T comparable](list []T) map[T]bool {
	set := make(map[T]bool, len(list))
	for _, v := range list {
		set[v] = true
	}
	return set
}
