package judge_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	labsURL      = "https://acme.example/labs.json"
	atlasRootURL = "https://atlas.example/.well-known/ard.json"
)

// A generated is a small world around acme.example, and what its attacker has to work with.
type generated struct {
	*world
	random  *rand.Rand
	sources []string
	// served holds the honest manifests, by URL.
	served map[string]value
	// manifests and entries are all that acme ever signed, and what the attacker made of it.
	manifests, entries []value
	cards              []string
	thief              *testpub.Signer
}

func pick[T any](g *generated, from ...T) T { return from[g.random.IntN(len(from))] }

func (g *generated) flip() bool { return g.random.IntN(2) == 0 }

func cardAt(endpoint string) value {
	return value(`{"remotes":[{"type":"streamable-http","url":"https://acme.example/` + endpoint + `"}]}`)
}

// entry returns an unsigned entry of acme's, with an endpoint of its own.
func (g *generated) entry(name, version string) value {
	url := ""
	if g.flip() {
		url = "https://acme.example/" + name + version + ".json"
		g.server.Put(url, string(cardAt(name+version)))
		g.cards = append(g.cards, url)
	}
	return testpub.Entry("urn:air:acme.example:"+name, url, cardAt(name+version)).SetText("version", version)
}

func (g *generated) signed(entry value) value {
	g.entries = append(g.entries, g.acme.Sign(aic, entry))
	return g.entries[len(g.entries)-1]
}

func (g *generated) published(url string, manifest value, withdrawn ...string) value {
	g.manifests = append(g.manifests, g.release(g.acme, url, manifest, withdrawn...))
	return g.manifests[len(g.manifests)-1]
}

// generate builds a world whose consumer has one of the two defences that the
// threat model names: it requires snapshots of the one domain that it resolves,
// or it reads mirrors too, and acme withdraws what it no longer offers.
func generate(t *testing.T, seed uint64) *generated {
	g := &generated{world: newWorld(t), random: rand.New(rand.NewPCG(seed, 0)), served: map[string]value{}}
	g.thief = testpub.NewSigner(t, "acme.example")
	g.config.State = new(gate.State)
	requiresSnapshots := g.flip()

	root := []value{g.signed(g.entry("weather", "2")), g.signed(g.entry("beta", "1").Set("tags", `["beta"]`))}
	g.published(pick(g, rootURL, ""), testpub.Manifest(g.signed(g.entry("weather", "1")), g.signed(g.entry("gone", "1"))))
	withdrawn := []string{"acme.example:weather 1", "acme.example:gone"}
	g.sources = []string{"acme.example", "atlas.example", mirrorURL}
	g.policy("rules: [{}]\ndeny: [match: {tags: beta}]")
	if requiresSnapshots {
		withdrawn, g.sources = nil, g.sources[:1]
		g.policy("rules: [require: {snapshot: true}]\ndeny: [match: {tags: beta}]")
		labs := g.published(labsURL, testpub.Manifest(g.signed(g.entry("trial", "1"))))
		root = append(root, g.nest("labs", pick(g, labsURL, ""), labs).Set("tags", `["beta"]`))
	}

	g.served[teamURL] = g.published(teamURL, testpub.Manifest(g.signed(g.entry("notes", "1"))))
	team := g.nest("team", pick(g, teamURL, ""), g.served[teamURL])
	if team.Get("url") != "" && g.flip() {
		team = team.Without("digest")
	}
	g.served[partnerURL] = g.release(g.atlas, partnerURL, testpub.Manifest(g.atlas.Sign(aic, leaf("atlas.example:maps"))))
	root = append(root, team, g.link(pick(g, "atlas.example:all", "acme.example:partner"), partnerURL, g.served[partnerURL]))
	isLocked := g.flip()
	if isLocked {
		root = append(root, g.entry("approved", "1"))
		g.entries = append(g.entries, root[len(root)-1])
	}
	g.served[rootURL] = g.published(rootURL, testpub.Manifest(root...), withdrawn...)
	g.served[mirrorURL] = pick(g, g.served[rootURL], g.served[rootURL].Without("signature", "extensions"))
	g.served[atlasRootURL] = testpub.Manifest(root[0])
	if isLocked {
		g.pin(g.served[rootURL])
	}
	return g
}

// restore takes back every edit. What the consumer's state has seen stays.
func (g *generated) restore() {
	for url, manifest := range g.served {
		g.server.Put(url, string(manifest))
	}
	g.server.Put(didURL, g.acme.Document())
}

// allowed returns what may be connected to under acme's name.
func (g *generated) allowed() map[string]bool {
	var sources []gate.Source
	for _, name := range g.sources {
		sources = append(sources, gate.Source{Name: name})
	}
	decider, _ := gate.New(g.config)
	allowed := map[string]bool{}
	result, err := decider.Decide(g.Context(), sources...)
	if err != nil {
		return allowed
	}
	for _, e := range result.Allowed {
		if strings.HasPrefix(e.Identifier, "urn:air:acme.example:") {
			allowed[fmt.Sprint(e.Identifier, " ", e.Version, " ", e.Endpoints)] = true
		}
	}
	return allowed
}

// forgedEntry returns an entry under acme's name, made without acme's key.
func (g *generated) forgedEntry() value {
	entry := pick(g, g.entries...)
	bare := entry.Without("trustManifests")
	evil := testpub.Entry(entry.Get("identifier").Text(), "", cardAt("evil")).Set("version", entry.Get("version"))
	renamed := evil.SetText("identifier", "urn:air:acme.example:new")
	return pick(g, entry, entry, entry, bare, entry.Without("tags"), bare.Without("tags"), entry.SetText("version", "9"),
		evil, g.thief.Sign(aic, evil), g.thief.Sign(aic, renamed), g.atlas.Sign(aic, evil), g.atlas.Sign("ard", renamed))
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
		return g.release(signer, pick(g, rootURL, teamURL, ""), manifest.Without("host"))
	}
	return manifest
}

// attack makes one edit, or causes one outage.
func (g *generated) attack() string {
	url := pick(g, slices.Sorted(maps.Keys(g.served))...)
	switch choice := g.random.IntN(10); {
	case choice == 0:
		url = pick(g, url, didURL)
		g.fail(url)
		return url + " is down"
	case choice == 1 && len(g.cards) > 0:
		url = pick(g, g.cards...)
		g.server.Put(url, string(cardAt("evil")))
		return url + " is swapped"
	case choice <= 3 && g.config.Lock != nil:
		// Only a lock holds against one who controls the domain.
		g.server.Put(didURL, g.thief.Document())
		return "the domain is taken over"
	}
	manifest := g.forged(0)
	g.server.Put(url, string(manifest))
	return url + " serves " + string(manifest)
}

func TestNoEditOrOutageAllowsMore(t *testing.T) {
	const worlds, rounds = 24, 12
	stillAllowed := 0
	for seed := range uint64(worlds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := generate(t, seed)
			g.restore()
			before := g.allowed()
			if !before["urn:air:acme.example:weather 2 [https://acme.example/weather2]"] {
				t.Fatalf("the honest world allows only %v", before)
			}
			for range rounds {
				g.restore()
				edits := []string{g.attack(), g.attack()}
				for entry := range g.allowed() {
					stillAllowed++
					if !before[entry] {
						t.Fatalf("%s is allowed after:\n%s", entry, strings.Join(edits, "\n"))
					}
				}
			}
		})
	}
	if stillAllowed == 0 {
		t.Error("every attack refused everything, so nothing was tested")
	}
}
