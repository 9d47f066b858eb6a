package state

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/firstuse"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A Signer is a key that has signed for a publisher.
type Signer struct {
	// Key is a DID with "#" and the key's thumbprint, or a SPIFFE ID.
	Key string `json:"key"`
	// Log is the verifier key of the log that its snapshots name, [SharedLog], or "".
	Log string `json:"log,omitempty"`
	// Former holds the signing keys and log keys that these two have succeeded, the oldest first.
	Former []string `json:"former,omitempty"`
	// ProvenBy holds the keys of the logs that have vouched for Key, or for a key that it succeeded.
	ProvenBy []string `json:"provenBy,omitempty"`
}

// SharedLog stands for a log that is not the publisher's own, and so vouches for no key.
const SharedLog = "shared"

// Signers are those of one publisher.
type Signers []Signer

// NameALog reports whether the publisher has named a log. From then on, a new key needs a proof.
func (all Signers) NameALog() bool {
	return slices.ContainsFunc(all, func(s Signer) bool { return s.Log != "" })
}

// Find returns the signer that has a key, or the zero value.
func (all Signers) Find(key string) Signer {
	i := slices.IndexFunc(all, func(s Signer) bool { return s.Key == key })
	if i < 0 {
		return Signer{}
	}
	return all[i]
}

// HaveReplaced reports whether a signing key or a log's key has a successor, and is no longer in use.
func (all Signers) HaveReplaced(key string) bool {
	isFormer := func(s Signer) bool { return slices.Contains(s.Former, key) }
	isCurrent := func(s Signer) bool { return s.Key == key || s.Log == key }
	return slices.ContainsFunc(all, isFormer) && !slices.ContainsFunc(all, isCurrent)
}

// A site is what is remembered of a publisher, with or without "www.", beside its
// marks. It is replaced, and never edited.
type site struct {
	Name    string            `json:"publisher"`
	Signers Signers           `json:"keys,omitempty"`
	Servers []firstuse.Record `json:"servers,omitempty"`
	// Tools is only read. It holds first tool lists by identifier, which become Servers.
	Tools map[string]string `json:"tools,omitempty"`
	// MetAt is set for a publisher that the user never named: about when something last led to it.
	MetAt time.Time `json:"metAt,omitzero"`
}

const (
	// maxKeys bounds a publisher's signers, and the former keys of each.
	maxKeys = 64
	// unusedFor is how long a publisher that the user never named is remembered
	// without being met. metAtPrecision spares the file a write at each meeting.
	unusedFor      = 400 * 24 * time.Hour
	metAtPrecision = 30 * 24 * time.Hour
)

// Signers returns the keys that are remembered of a publisher.
func (st *State) Signers(publisher string) Signers {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.siteOf(origin.Site(publisher)).Signers
}

// Marks returns those of the series that o belongs to.
func (st *State) Marks(o Observation) []Mark {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.marksOf(o)
}

func (st *State) marksOf(o Observation) (marks []Mark) {
	for _, url := range o.urls() {
		marks = append(marks, st.marksAt(o.Publisher, url)...)
	}
	return slices.DeleteFunc(marks, func(m Mark) bool { return o.IgnoresTwin && m.Publisher != o.Publisher })
}

// marksAt returns a publisher's marks at a URL, under both of its site's names.
// Otherwise a site that has changed the name that it signs with could be rolled back.
func (st *State) marksAt(publisher, url string) (marks []Mark) {
	for _, name := range origin.SiteNames(publisher) {
		if m := st.byPublisher[name][url]; m != nil {
			marks = append(marks, *m)
		}
	}
	return marks
}

// siteOf returns a copy, which is empty for a site that is not remembered.
func (st *State) siteOf(name string) site {
	if s := st.sites[name]; s != nil {
		return *s
	}
	return site{Name: name}
}

func (st *State) putSite(s *site) {
	if st.sites == nil {
		st.sites = map[string]*site{}
	}
	st.sites[s.Name] = s
}

// siteAfter returns the site as o leaves it, or nil if that is as it was.
func (st *State) siteAfter(o Observation) *site {
	name := origin.Site(o.Publisher)
	old, next := st.sites[name], st.siteOf(name)
	switch {
	case o.IsNamed:
		next.MetAt = time.Time{}
	case old == nil || !old.MetAt.IsZero() && time.Since(old.MetAt) > metAtPrecision:
		next.MetAt = time.Now().UTC().Truncate(time.Second)
	}
	// Of several manifests by one key, the main one says which log is the publisher's.
	for _, main := range st.marksAt(o.Publisher, MainKey(o.Publisher)) {
		isBesideMain := main.Key == o.Signer.Key && !slices.Contains(o.urls(), main.URL)
		if isBesideMain && next.Signers.Find(main.Key).Log != "" {
			o.Signer.Log = ""
		}
	}

	marks := st.marksOf(o)
	isOutdated := slices.ContainsFunc(marks, func(m Mark) bool { return m.IssuedAt.After(o.IssuedAt) })
	if o.Signer.Key != "" && !isOutdated {
		next.Signers = next.Signers.after(o, marks)
	}
	if reflect.DeepEqual(old, &next) {
		return nil
	}
	return &next
}

// after returns the signers once o's key has taken the place of those that last signed its series.
func (all Signers) after(o Observation, marks []Mark) Signers {
	if o.Signer.Log != "" && !all.NameALog() {
		all = slices.DeleteFunc(slices.Clone(all), func(s Signer) bool { return slices.Contains(o.Unproven, s.Key) })
	}
	known := all.Find(o.Signer.Key)
	next := Signer{Key: o.Signer.Key, Log: cmp.Or(o.Signer.Log, known.Log)}
	former, provenBy := known.Former, known.ProvenBy
	var kept Signers
	for _, old := range all {
		isReplaced := slices.ContainsFunc(marks, func(m Mark) bool { return m.Key == old.Key })
		if isReplaced {
			next.Log = cmp.Or(next.Log, old.Log) // a log is never forgotten, only succeeded
		} else if old.Key != next.Key {
			kept = append(kept, old)
		}
		if old.Log != "" && (old.Log == o.ProvenBy || old.Key == next.Key) {
			former = slices.Concat(former, old.Former, []string{old.Key, old.Log})
			provenBy = slices.Concat(provenBy, old.ProvenBy)
		}
	}
	next.Former = distinctKeys(former, next.Key, next.Log, SharedLog)
	next.ProvenBy = distinctKeys(slices.Concat(provenBy, []string{o.ProvenBy}), "")
	if len(kept) == len(all)-1 && reflect.DeepEqual(known, next) {
		return all
	}
	return append(kept[max(0, len(kept)+1-maxKeys):], next)
}

// distinctKeys returns the last of some keys, each once, less those in except.
func distinctKeys(keys []string, except ...string) (distinct []string) {
	for _, key := range keys {
		if !slices.Contains(distinct, key) && !slices.Contains(except, key) {
			distinct = append(distinct, key)
		}
	}
	return distinct[max(0, len(distinct)-maxKeys):]
}

// checkRoom keeps one publisher from growing the file until it cannot be read.
func (st *State) checkRoom(name string, growth int) error {
	if growth <= 0 {
		return nil
	}
	return limit.PublisherState.Check(int64(st.sizeOf(name) + growth))
}

// trim drops publishers that the user never named: those that have fallen out of
// use, and then the largest, until the rest are within their limit.
func (st *State) trim() {
	if !st.hasGrown {
		return
	}
	st.hasGrown = false
	sizes, total := map[string]int{}, 0
	isDropped := map[string]bool{}
	for name, s := range st.sites {
		switch {
		case s.MetAt.IsZero():
		case time.Since(s.MetAt) > unusedFor:
			isDropped[name] = true
		default:
			sizes[name] = st.sizeOf(name)
			total += sizes[name]
		}
	}
	largestFirst := func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) }
	for _, name := range slices.SortedFunc(maps.Keys(sizes), largestFirst) {
		if int64(total) <= limit.UnnamedState.Max {
			break
		}
		isDropped[name], total = true, total-sizes[name]
	}
	if len(isDropped) > 0 {
		st.drop(isDropped, func(m Mark) bool { return isDropped[origin.Site(m.Publisher)] })
	}
}

// drop removes some sites and marks.
func (st *State) drop(sites map[string]bool, picks func(Mark) bool) {
	f := st.contents()
	f.Sites = slices.DeleteFunc(f.Sites, func(s *site) bool { return sites[s.Name] })
	f.Snapshots = slices.DeleteFunc(f.Snapshots, picks)
	st.replace(f)
}

// sizeOf returns about how many bytes a site takes in the file.
func (st *State) sizeOf(name string) int {
	const keySize = 200
	s, size := st.siteOf(name), 0
	for _, signer := range s.Signers {
		size += keySize * (2 + len(signer.Former) + len(signer.ProvenBy))
	}
	for _, r := range s.Servers {
		size += recordSize(r)
	}
	for _, publisher := range origin.SiteNames(name) {
		for _, m := range st.byPublisher[publisher] {
			size += m.size()
		}
	}
	return size
}
