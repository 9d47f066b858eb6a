package watch_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

type value = jsondoc.Value

const (
	teamURL      = "https://acme.example/team.json"
	partnerURL   = "https://atlas.example/ard.json"
	labsURL      = "https://acme.example/labs.json"
	atlasRootURL = "https://atlas.example/.well-known/ard.json"
)

// A generated is a small world around acme.example, and what its attacker has to work with.
type generated struct {
	*web
	random  *rand.Rand
	sources []string
	// served holds the honest manifests, by URL.
	served map[string]value
	// manifests and entries are all that acme ever signed, and what the attacker made of it.
	manifests, entries []value
	cards              map[string]value
	atlas, thief       *testpub.Signer
	snapshots          int

	opts gate.Options
	// log is nil unless the consumer reads one.
	log *releaseLog
	// ownLog is nil unless acme names one. keys is its DID document.
	ownLog *testlog.Log
	keys   string
	// root and withdrawn are what acme's newest release lists.
	root      []value
	withdrawn []string
}

func pick[T any](g *generated, from ...T) T { return from[g.random.IntN(len(from))] }

func (g *generated) flip() bool { return g.random.IntN(2) == 0 }

func cardAt(endpoint string) value {
	return value(`{"remotes":[{"type":"streamable-http","url":"https://acme.example/` + endpoint + `"}]}`)
}

// unsigned returns an unsigned entry of acme's, with an endpoint of its own.
func (g *generated) unsigned(name, version string) value {
	url := ""
	if g.flip() {
		url = "https://acme.example/" + name + version + ".json"
		g.put(url, string(cardAt(name+version)))
		g.cards[url] = cardAt(name + version)
	}
	return testpub.Entry("urn:air:acme.example:"+name, url, cardAt(name+version)).SetText("version", version)
}

func (g *generated) signed(entry value) value {
	g.entries = append(g.entries, g.signer.Sign(catalog.AICatalog, entry))
	return g.entries[len(g.entries)-1]
}

func (g *generated) published(url string, manifest value, withdrawn ...string) value {
	g.manifests = append(g.manifests, g.snapshot(g.signer, url, manifest, withdrawn...))
	return g.manifests[len(g.manifests)-1]
}

func (g *generated) releaseRoot() {
	g.served[home] = g.published(home, naming(g.ownLog, testpub.Manifest(g.root...)), g.withdrawn...)
	if g.log != nil {
		g.log.add(home, g.served[home])
	}
	if g.ownLog != nil {
		g.prove(g.ownLog, g.signer, home, g.served[home])
		g.served[home+claims.ProofSuffix] = value(g.get(home + claims.ProofSuffix))
	}
}

// rotate has acme replace its signing key or its log, in a release.
func (g *generated) rotate() {
	g.restore()
	if g.flip() {
		g.ownLog = testlog.NewNamed(g.t, ownLogName)
	} else {
		g.signer = g.newKey(fmt.Sprint("key", g.snapshots))
		g.keys = g.get(didURL)
	}
	g.releaseRoot()
	g.restore()
	for url, card := range g.cards {
		g.put(url, string(card))
	}
}

// takeOver lists the thief's key and serves a release by it, as whoever holds the site can.
func (g *generated) takeOver() {
	g.put(didURL, pick(g, g.keys, `{"id":"did:web:acme.example"}`))
	g.thief = g.newKey("thief")
	log := testlog.NewNamed(g.t, ownLogName)
	evil := g.thief.Sign(catalog.AICatalog, testpub.Entry(generatedWeather, "", cardAt("evil")).SetText("version", "2"))
	url := pick(g, home, home, teamURL)
	manifest := g.snapshot(g.thief, url, naming(pick(g, log, g.ownLog, nil), testpub.Manifest(evil)))
	g.put(url, string(pick(g, manifest, manifest, manifest.Without("signature"))))
	g.prove(log, g.thief, url, manifest)
}

// snapshot signs a manifest that names url, a second after the last. It withdraws
// the entries that are given as "NAME" or "NAME VERSION".
func (g *generated) snapshot(s *testpub.Signer, url string, manifest value, withdrawn ...string) value {
	var list []value
	for _, one := range withdrawn {
		name, version, _ := strings.Cut(one, " ")
		list = append(list, jsondoc.Absent.SetText("identifier", "urn:air:"+name).SetText("version", version))
	}
	extensions := manifest.Get("extensions").Set(claims.ManifestExtension, jsondoc.Absent.SetText("url", url)).
		Set(claims.WithdrawnExtension, jsondoc.Array(list...).OrAbsent())
	g.snapshots++
	dated := *s
	dated.IssuedAt = g.signer.IssuedAt.Add(time.Duration(g.snapshots)*time.Second - time.Hour)
	return dated.Snapshot(manifest.Set("extensions", extensions))
}

// nest returns an entry for a manifest, which is served at url or else inline.
func (g *generated) nest(name, url string, manifest value) value {
	g.put(url, string(manifest))
	return testpub.Entry("urn:air:acme.example:"+name, url, manifest).SetText("type", "application/ai-catalog+json")
}

// link serves a manifest at url, and returns an entry that points there with no digest.
func (g *generated) link(name, url string, manifest value) value {
	return g.nest("", url, manifest).SetText("identifier", "urn:air:"+name).Without("digest")
}

// generate builds a world whose consumer has one of the two defences that the
// threat model names: it requires snapshots of the one domain that it resolves,
// or it reads mirrors too, and acme withdraws what it no longer offers.
func generate(w *web, seed uint64) *generated {
	g := &generated{web: w, random: rand.New(rand.NewPCG(seed, 0)), served: map[string]value{}, cards: map[string]value{}}
	g.thief, g.atlas = testpub.NewSigner(w.t, "acme.example"), w.publisher("atlas.example")
	requiresSnapshots := g.flip()

	root := []value{g.signed(g.unsigned("weather", "2")), g.signed(g.unsigned("beta", "1").Set("tags", `["beta"]`))}
	g.published(pick(g, home, ""), testpub.Manifest(g.signed(g.unsigned("weather", "1")), g.signed(g.unsigned("gone", "1"))))
	withdrawn := []string{"acme.example:weather 1", "acme.example:gone"}
	g.sources = []string{"acme.example", "atlas.example", mirror}
	g.opts = g.gate("rules: [{}]\ndeny: [match: {tags: beta}]")
	if requiresSnapshots {
		withdrawn, g.sources = nil, g.sources[:1]
		g.opts = g.gate("rules: [require: {snapshot: true}]\ndeny: [match: {tags: beta}]")
		labs := g.published(labsURL, testpub.Manifest(g.signed(g.unsigned("trial", "1"))))
		root = append(root, g.nest("labs", pick(g, labsURL, ""), labs).Set("tags", `["beta"]`))
	}

	g.served[teamURL] = g.published(teamURL, testpub.Manifest(g.signed(g.unsigned("notes", "1"))))
	team := g.nest("team", pick(g, teamURL, ""), g.served[teamURL])
	if team.Get("url") != "" && g.flip() {
		team = team.Without("digest")
	}
	g.served[partnerURL] = g.snapshot(g.atlas, partnerURL, testpub.Manifest(g.atlas.Sign(catalog.AICatalog, testpub.Entry("urn:air:atlas.example:maps", "", "{}"))))
	root = append(root, team, g.link(pick(g, "atlas.example:all", "acme.example:partner"), partnerURL, g.served[partnerURL]))
	isLocked := g.flip()
	if isLocked {
		root = append(root, g.unsigned("approved", "1"))
		g.entries = append(g.entries, root[len(root)-1])
	}
	g.root, g.withdrawn = root, withdrawn
	if requiresSnapshots && g.flip() {
		g.log = w.trustLog(&g.opts)
		g.log.add(teamURL, g.served[teamURL])
	}
	if g.log == nil && g.random.IntN(3) > 0 {
		g.ownLog = testlog.NewNamed(w.t, ownLogName)
	}
	g.keys = g.signer.Document()
	g.releaseRoot()
	g.served[mirror] = pick(g, g.served[home], g.served[home].Without("signature", "extensions"))
	g.served[atlasRootURL] = testpub.Manifest(root[0])
	if isLocked {
		g.restore()
		g.opts.Lock = w.pin(g.opts, "acme.example")
	}
	return g
}

// restore takes back every edit. What the consumer's state has seen stays.
func (g *generated) restore() {
	for url, manifest := range g.served {
		g.put(url, string(manifest))
	}
	g.put(didURL, g.keys)
	g.put(logSwitch, "")
}

// forgedEntry returns an entry under acme's name, made without acme's key.
func (g *generated) forgedEntry() value {
	entry := pick(g, g.entries...)
	bare := entry.Without("trustManifests")
	evil := testpub.Entry(entry.Get("identifier").Text(), "", cardAt("evil")).Set("version", entry.Get("version"))
	renamed := evil.SetText("identifier", "urn:air:acme.example:new")
	return pick(g, entry, entry, entry, bare, entry.Without("tags"), bare.Without("tags"), entry.SetText("version", "9"),
		evil, g.thief.Sign(catalog.AICatalog, evil), g.thief.Sign(catalog.AICatalog, renamed), g.atlas.Sign(catalog.AICatalog, evil), g.atlas.Sign("ard", renamed))
}

// forged returns a manifest that is made without acme's key.
func (g *generated) forged(depth int) value {
	manifest := pick(g, g.manifests...)
	switch g.random.IntN(5) {
	case 0:
		return manifest
	case 1:
		return manifest.Set("signature", manifest.Get("signature").SetText(pick(g, "profile", "signer"), "did:web:down.example"))
	case 2:
		var untagged []value
		for entry := range manifest.Get("entries").Elements() {
			untagged = append(untagged, entry.Without("tags"))
		}
		manifest = manifest.Set("entries", jsondoc.Array(untagged...)).Without("signature", pick(g, "extensions", ""))
	default:
		entries := []value{g.forgedEntry(), g.forgedEntry()}
		if depth < 2 {
			url := fmt.Sprintf("https://%s.example/%d", pick(g, "acme", "atlas", "mirror"), g.random.Uint32())
			name := pick(g, "acme.example:wrap", "atlas.example:wrap")
			inner := g.forged(depth + 1)
			entries = append(entries, pick(g, g.link(name, url, inner), g.nest("wrap", url, inner), g.nest("wrap", "", inner)))
		}
		manifest = testpub.Manifest(entries...)
	}
	if signer := pick(g, nil, g.atlas, g.thief); signer != nil {
		return g.snapshot(signer, pick(g, home, teamURL, ""), manifest.Without("host"))
	}
	return manifest
}

// attack makes one edit, or causes one outage.
func (g *generated) attack() string {
	url := pick(g, slices.Sorted(maps.Keys(g.served))...)
	switch choice := g.random.IntN(10); {
	case choice == 0 || choice == 9:
		url = pick(g, url, home, didURL, logSwitch)
		g.put(url, down)
		return url + " is down"
	case choice == 1 && len(g.cards) > 0:
		url = pick(g, slices.Sorted(maps.Keys(g.cards))...)
		g.put(url, string(cardAt("evil")))
		return url + " is swapped"
	case choice <= 3 && (g.opts.Lock != nil || g.ownLog != nil):
		// Only a lock or a known log holds against one who controls the domain.
		g.takeOver()
		return "the domain is taken over"
	}
	manifest := g.forged(0)
	g.put(url, string(manifest))
	return url + " serves " + string(manifest)
}
