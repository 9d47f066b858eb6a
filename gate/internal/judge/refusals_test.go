package judge_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// wantRefusal checks that nothing is allowed, and why the last entry is not.
func (w *world) wantRefusal(r judged, want string) {
	w.Helper()
	refused := r.result.Refused
	if len(r.result.Allowed) > 0 || len(refused) == 0 || !strings.Contains(refused[len(refused)-1].Message, want) {
		w.Errorf("allowed %d, refused %+v, want %q", len(r.result.Allowed), refused, want)
	}
}

// The policy does not fetch a list whose digest it names, so only the judge can see that it differs.
func TestAReviewedToolListThatDiffersDeniesTheEntry(t *testing.T) {
	w := newWorld(t)
	const listURL = "https://acme.example/tools.json"
	w.config.Keep = func(*catalog.Entry) bool { return true }
	w.policy("rules: [require: {attestations: [{type: MCP-Tools, digests: '" + string(catalog.Sum([]byte(`{"tools":[]}`))) + "'}]}]")
	w.server.Put(listURL, `{"tools":[{"name":"other"}]}`)
	r := w.judge(testpub.Manifest(w.acme.Sign(aic, leaf("acme.example:a"), testpub.Attestation(claims.ToolListType, listURL, `{"tools":[]}`))))
	w.wantRefusal(r, "does not match")
	w.want(r, "a attestation_mismatch deny")
}

func TestAToolListPastItsLimitApprovesNoTool(t *testing.T) {
	defer func(was limit.Size) { limit.ToolList = was }(limit.ToolList)
	limit.ToolList.Max = 16
	w := newWorld(t)
	const listURL, list = "https://acme.example/tools.json", `{"tools":[{"name":"pay"}]}`
	w.config.Keep = func(*catalog.Entry) bool { return true }
	w.policy("rules: [{}]")
	w.server.Put(listURL, list)
	r := w.judge(testpub.Manifest(w.acme.Sign(aic, leaf("acme.example:a"), testpub.Attestation(claims.ToolListType, listURL, list))))
	if got := r.result.Allowed; len(got) != 1 || len(got[0].ToolLists) != 1 || string(got[0].ToolLists[0]) != `{"tools":[]}` {
		t.Errorf("got %+v", got)
	}
	if got := strings.Join(r.result.Warnings, "\n"); !strings.Contains(got, "tool list size limit") {
		t.Errorf("the warnings are %q", got)
	}
}

func TestProvenanceWithoutAVerifier(t *testing.T) {
	w := newWorld(t)
	const bundleURL = "https://acme.example/bundle.json"
	w.server.Put(bundleURL, "bundle")
	w.policy("rules: [require: {provenance: {issuer: 'https://issuer.example', repository: 'https://git.example/acme/a'}}]")
	signed := w.acme.Sign(aic, leaf("acme.example:a"), testpub.Attestation("sigstore-bundle", bundleURL, "bundle"))
	w.wantRefusal(w.judge(testpub.Manifest(signed)), "option Provenance is not set")
}

func TestAnInvalidLinkIsNotFollowed(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [{}]")
	link := w.acme.Sign(aic, w.nest("team", teamURL, testpub.Manifest(leaf("acme.example:a"))))
	r := w.judge(testpub.Manifest(link.SetText("displayName", "edited")))
	w.want(r, "team entry_modified deny")
	// It is refused, which is an answer, and not out of reach.
	if r.result.Incomplete || w.server.Count(teamURL) != 0 {
		t.Errorf("incomplete is %t, after the requests %q", r.result.Incomplete, w.server.Requests())
	}
}

func TestAProofThatIsOutOfReachLeavesNestedManifestsUnread(t *testing.T) {
	w := newWorld(t)
	w.config.Log = testlog.New(t).Policy()
	w.policy("rules: [{}]")
	w.server.Handle(rootURL+claims.ProofSuffix, func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Retry-After", "0")
		out.WriteHeader(http.StatusBadGateway)
	})
	r := w.judge(w.acme.Snapshot(testpub.Manifest(w.nest("team", teamURL, testpub.Manifest(leaf("acme.example:a"))))))
	if got := r.Entries[0]; !strings.Contains(got.Message, "the proof of the manifest that lists it is unavailable") {
		t.Errorf("got %+v", got)
	}
	if !r.result.Incomplete || r.Documents[0].Log.Status != verify.Inconclusive {
		t.Errorf("incomplete is %t, and the proof %+v", r.result.Incomplete, r.Documents[0].Log)
	}
}

func TestABrokenChainSaysWhere(t *testing.T) {
	for want, root := range map[string]func(w *world, theirs value) value{
		"the root manifest of acme.example has no verified snapshot": func(_ *world, theirs value) value {
			return testpub.Manifest(theirs)
		},
		partnerURL + " is neither pinned nor signed": func(w *world, theirs value) value {
			return w.acme.Snapshot(testpub.Manifest(w.link("atlas.example:between", partnerURL, testpub.Manifest(theirs))))
		},
		"is refused, by the lock or for its place": func(w *world, theirs value) value {
			w.pin(w.acme.Snapshot(testpub.Manifest(w.acme.Sign(aic, leaf("acme.example:a")))))
			takenOver := w.server.Publisher("acme.example")
			return takenOver.Snapshot(testpub.Manifest(theirs))
		},
	} {
		w := newWorld(t)
		w.policy("rules: [require: {snapshot: true}]")
		maps := w.atlas.Snapshot(testpub.Manifest(w.atlas.Sign(aic, leaf("atlas.example:maps"))))
		theirs := w.nest("", "", maps).SetText("identifier", "urn:air:atlas.example:all")
		w.wantRefusal(w.judge(root(w, theirs)), want)
	}
}

// The link's attestation is compared only once its manifest has been fetched.
func TestNothingIsOpenedBelowADroppedManifest(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [{}]")
	team := testpub.Manifest(w.nest("partner", partnerURL, testpub.Manifest(leaf("acme.example:a"))))
	link := w.acme.Sign(aic, w.nest("team", teamURL, team), testpub.Attestation("SOC2", "data:,other", "report"))
	w.want(w.judge(testpub.Manifest(link)), "team attestation_mismatch deny")
	if w.server.Count(partnerURL) != 0 {
		t.Errorf("the requests were %q", w.server.Requests())
	}
}

// What cannot be read may be the release that withdraws an entry.
func TestAnUnreadableReleaseInTheLogAllowsNothing(t *testing.T) {
	for want, spoil := range map[string]func(*testlog.Log, tlog.Leaf){
		"leaf 1: ": func(log *testlog.Log, _ tlog.Leaf) { log.Add([]byte("no leaf")) },
		"its manifest is unreadable": func(log *testlog.Log, next tlog.Leaf) {
			next.URL, next.Manifest = teamURL, log.Put([]byte("no manifest"))
			log.Append(next)
		},
	} {
		w, log := newWorld(t), testlog.New(t)
		w.policy("rules: [{}]")
		w.config.Log, w.config.Releases = log.Policy(), log.Reader()
		manifest := w.release(w.acme, rootURL, w.offering("a"))
		logged := log.Leaf(manifest, time.Now(), tlog.Evidence{})
		log.Append(logged)
		proof, err := log.Reader().Proof(t.Context(), log.Checkpoint(), 0)
		testpub.WantError(t, err, "")
		w.server.Put(rootURL+claims.ProofSuffix, string(proof))
		w.want(w.judge(manifest), "a verified allow")

		spoil(log, logged)
		w.wantRefusal(w.judge(manifest), want)
	}
}
