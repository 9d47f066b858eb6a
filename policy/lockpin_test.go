package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

const otherID = id + "-other"

var (
	otherEntry = entry.SetText("identifier", otherID)
	noOptions  policy.PinOptions
)

func versioned(e value, version string) value { return e.SetText("version", version) }

// listing returns all the entries of a manifest as what a source lists.
func (w *world) listing(source string, manifest value) lock.Listing {
	if manifest.Get("entries") == "" {
		manifest = testpub.Manifest(manifest)
	}
	listing := lock.Listing{Source: source, Complete: true}
	for _, e := range w.verifier.Signatures(w.Context(), testpub.Parse(w, manifest), verify.Source{}).Entries() {
		in := w.base
		in.Entry = e
		listing.Candidates = append(listing.Candidates, candidate(w.readArtifact(in)))
	}
	return listing
}

func candidate(in policy.Input) lock.Candidate {
	return lock.Candidate{Evidence: lock.Evidence{
		Entry: in.Entry, Enclosing: in.Enclosing, Artifact: (*lock.Artifact)(in.Artifact), AllowUnpinned: in.AllowUnpinned,
	}}
}

func differs(changes policy.Changes) bool {
	isChange := func(e policy.EntryChange) bool { return e.Kind != policy.PinUnchanged && e.Kind != "" }
	return len(changes.Publishers) > 0 || slices.ContainsFunc(changes.Entries, isChange)
}

// record pins listings, reads the lock back from its file, and returns the changes of the first.
func (w *world) record(opts policy.PinOptions, listings ...lock.Listing) policy.Changes {
	w.Helper()
	if w.base.Lock == nil {
		w.base.Lock = &policy.Lock{}
	}
	next, changes := lock.Propose(w.base.Lock, opts, listings...)
	w.base.Lock = next
	w.openLock(w.lockFile())
	return changes[0]
}

// pinAcme pins a manifest as acme.example's, and expects an error that contains want, or none.
func (w *world) pinAcme(opts policy.PinOptions, manifest value, want string) policy.Changes {
	w.Helper()
	changes := w.record(opts, w.listing("acme.example", manifest))
	testpub.WantError(w, changes.Err, want)
	return changes
}

func (w *world) lockFile() string {
	w.Helper()
	data, err := w.base.Lock.Marshal()
	if err != nil {
		w.Fatal(err)
	}
	return string(data)
}

func (w *world) openLock(file string) {
	w.Helper()
	parsed, err := policy.ParseLock([]byte(file))
	if err != nil {
		w.Fatalf("%v\n%s", err, file)
	}
	w.base.Lock = parsed
}

// takenOver returns a world with the same lock, in which acme.example has another key.
func (w *world) takenOver() *world {
	taken := newWorld(w.TB)
	taken.base.Lock = w.base.Lock
	return taken
}

func (w *world) wantChanges(changes policy.Changes, want ...string) {
	w.Helper()
	var got []string
	for _, e := range changes.Entries {
		got = append(got, strings.TrimSpace(fmt.Sprint(e.Kind, " ", strings.TrimPrefix(e.Identifier, "urn:air:acme.example:mcp:"), " ", e.Version)))
	}
	if !slices.Equal(got, want) {
		w.Errorf("got the changes %q, want %q", got, want)
	}
}

func TestLockDeniesAFirstKeyUnderAnyIdentifier(t *testing.T) {
	w := newWorld(t)
	w.pinAcme(noOptions, entry, "")
	w.changed(w.acme.Sign(aic, otherEntry), "keys: none -> did:web:acme.example#")
	w.changed(w.workload.Sign(aic, otherEntry), "keys: none -> spiffe://acme.example/ci")
	w.changed(w.acme.Snapshot(testpub.Manifest(entry)), "keys: none -> did:web:acme.example#")

	www := w.server.Publisher("www.acme.example")
	w.changed(www.Sign(aic, entry.SetText("identifier", "urn:air:www.acme.example:a")), "keys: none -> did:web:www.")
	w.decide(anyEntry, w.assessor.Sign(aic, entry.SetText("identifier", "urn:air:assessor.example:a")), "")

	snapshot := w.input(w.acme.Snapshot(testpub.Manifest(entry))).Entry.Snapshot()
	if allowsKey(w.base.Lock, snapshot) || !allowsKey(nil, snapshot) {
		t.Error("a first key is allowed with a lock, or refused without one")
	}
	w.pinAcme(noOptions, w.acme.Snapshot(testpub.Manifest(entry)), "")
	w.decide(anyEntry, w.acme.Snapshot(testpub.Manifest(entry)), "")
	if !allowsKey(w.base.Lock, snapshot) {
		t.Error("an approved key is refused")
	}
	taken := w.takenOver()
	taken.changed(taken.acme.Snapshot(testpub.Manifest(entry)), "keys: did:web:acme.example#")
}

func TestLockHoldsAPublisherUnderAnySpelling(t *testing.T) {
	for _, identifier := range []string{"urn:ai:acme.example:a", "urn:air:ACME.example:a", "urn:air:www.acme.example:a"} {
		w := newWorld(t)
		w.pinAcme(noOptions, entry.SetText("identifier", identifier), "")
		w.changed(w.acme.Sign(aic, entry), "keys: none ->")
	}
}

func TestUnsignedPinOverKeysNeedsForce(t *testing.T) {
	w := newWorld(t)
	w.pinAcme(noOptions, w.acme.Sign(aic, entry), "")
	before := w.lockFile()
	w.pinAcme(noOptions, entry, "was signed when it was approved")
	w.pinAcme(noOptions, otherEntry, "this new entry is unsigned")
	w.pinAcme(policy.PinOptions{Prune: true}, otherEntry, "option Force")
	w.pinAcme(noOptions, entry.SetText("identifier", "urn:ai:ACME.example:a"), "this new entry is unsigned")
	testpub.WantError(t, w.pin(entry), "option Force")
	if w.lockFile() != before {
		t.Error("a refused pin changed the lock")
	}

	// The pinned key vouches for this one, and then it may change like any unsigned entry.
	w.pinAcme(noOptions, w.acme.Snapshot(testpub.Manifest(otherEntry)), "")
	w.pinAcme(noOptions, otherEntry.Set("x", "1"), "")
	w.decide(anyEntry, w.acme.Sign(aic, entry), "")

	w.pinAcme(policy.PinOptions{Force: true}, testpub.Manifest(entry, otherEntry), "")
	w.decide(anyEntry, entry, "")
	w.changed(w.acme.Sign(aic, entry.SetText("identifier", id+"3")), "keys: none ->")
}

func TestUnsignedEntryIsNotLetOffByThePinnedKey(t *testing.T) {
	w := newWorld(t)
	w.pinAcme(noOptions, testpub.Manifest(entry, w.acme.Sign(aic, otherEntry)), "")
	w.changed(w.acme.Sign(aic, entry.Set("x", "1")), "/x: added")
}

func TestOutageOfOneSignerRetiresNoKey(t *testing.T) {
	w := newWorld(t)
	both := w.acme.Sign(aic, w.workload.Sign(aic, entry))
	w.pinAcme(noOptions, both, "")
	withoutBundle := *w
	withoutBundle.verifier, _ = verify.New(verify.Options{HTTPClient: w.server.Client()})
	if changes := w.record(noOptions, withoutBundle.listing("acme.example", both)); changes.Err != nil || differs(changes) {
		t.Errorf("%+v", changes)
	}
}

func TestVersionOneHoldsEachEntryToItsOwnKeys(t *testing.T) {
	w := newWorld(t)
	w.pinAcme(noOptions, w.acme.Sign(aic, entry), "")
	w.openLock(strings.Replace(w.versionOne(), "[", `[{"identifier":"`+otherID+`","keys":["spiffe://acme.example/ci"]},`, 1))
	w.decide(anyEntry, w.workload.Sign(aic, otherEntry), "")
	w.changed(w.workload.Sign(aic, entry), "-> spiffe://acme.example/ci")
	if !differs(w.pinAcme(noOptions, w.workload.Sign(aic, entry), "")) {
		t.Error("an entry that is denied shows no difference")
	}
}

func TestForeignEntryLeavesKeysAlone(t *testing.T) {
	w := newWorld(t)
	w.pinAcme(noOptions, w.acme.Sign(aic, entry), "")
	foreign := func(w *world, e value) lock.Listing {
		listing := w.listing("tiny.example", e)
		listing.Candidates[0].Foreign = true
		return listing
	}
	taken := w.takenOver()
	testpub.WantError(t, taken.record(noOptions, foreign(taken, taken.acme.Sign(aic, otherEntry))).Err, "pinned keys of acme.example")
	testpub.WantError(t, w.record(noOptions, foreign(w, w.workload.Sign(aic, otherEntry))).Err, "pinned keys of acme.example")
	if changes := w.record(noOptions, foreign(w, w.acme.Sign(aic, otherEntry))); changes.Err != nil || changes.Publishers != nil {
		t.Errorf("an entry under the pinned key: %+v", changes)
	}

	testpub.WantError(t, w.record(policy.PinOptions{Force: true}, foreign(w, entry)).Err, "")
	w.decide(anyEntry, w.acme.Sign(aic, otherEntry), "")
	taken = w.takenOver()
	taken.changed(taken.acme.Sign(aic, otherEntry), "keys: did:web:acme.example#")
}

func TestKeyStaysWhileOtherEntriesMayNeedIt(t *testing.T) {
	w := newWorld(t)
	w.pinAcme(noOptions, testpub.Manifest(w.workload.Sign(aic, entry), w.workload.Sign(aic, otherEntry)), "")
	w.pinAcme(noOptions, w.acme.Sign(aic, entry), "")
	w.decide(anyEntry, w.workload.Sign(aic, otherEntry), "")

	both := testpub.Manifest(w.acme.Sign(aic, entry), w.acme.Sign(aic, otherEntry))
	partial := w.listing("acme.example", both)
	partial.Complete = false
	w.record(noOptions, partial)
	w.decide(anyEntry, w.workload.Sign(aic, otherEntry), "")

	changes := w.pinAcme(noOptions, both, "")
	if len(changes.Publishers) != 1 || changes.Publishers[0].Diff[0] != "keys: removed spiffe://acme.example/ci" {
		t.Errorf("%+v", changes.Publishers)
	}
	w.changed(w.workload.Sign(aic, otherEntry), "-> spiffe://acme.example/ci")
}

func TestSignedReleaseIsNoChangeUnlessExact(t *testing.T) {
	w := newWorld(t)
	first, second := w.acme.Sign(aic, versioned(entry, "1")), w.acme.Sign(aic, versioned(entry, "2"))
	w.pinAcme(noOptions, first, "")
	before := w.lockFile()
	if differs(w.pinAcme(noOptions, second, "")) || w.lockFile() != before {
		t.Error("a new release under the pinned key changed the lock")
	}

	w.pinAcme(policy.PinOptions{Exact: true}, first, "")
	w.decide(anyEntry, w.acme.Sign(aic, versioned(entry, "1")), "")
	w.changed(second, `/version: "1" -> "2"`)
	w.decide(anyEntry, w.acme.Sign(aic, otherEntry), policy.LockChanged)
	w.changed(versioned(entry, "1"), "-> none")
	taken := w.takenOver()
	taken.changed(taken.acme.Sign(aic, versioned(entry, "1")), "keys: ")

	// A later pin without the option does not undo it.
	w.wantChanges(w.pinAcme(noOptions, second, ""), "changed weather 2")
	w.decide(anyEntry, second, "")
	w.changed(first, `/version: "2" -> "1"`)
	w.pinAcme(policy.PinOptions{Prune: true}, testpub.Manifest(), "")
	w.decide(anyEntry, second, policy.LockChanged)
}

func TestExactOnANamedEntryHoldsItAlone(t *testing.T) {
	w := newWorld(t)
	listing := w.listing("acme.example", w.acme.Sign(aic, entry))
	listing.Candidates[0].Named = true
	w.record(policy.PinOptions{Exact: true}, listing)
	w.pinAcme(noOptions, w.acme.Sign(aic, entry), "")
	w.changed(w.acme.Sign(aic, versioned(entry, "2")), "/version")
	w.decide(anyEntry, w.acme.Sign(aic, otherEntry), "")
}

func TestPrune(t *testing.T) {
	w := newWorld(t)
	prune := policy.PinOptions{Prune: true}
	elsewhere := entry.SetText("identifier", id+"-elsewhere")
	w.record(noOptions,
		w.listing("acme.example", testpub.Manifest(versioned(entry, "1"), versioned(entry, "2"), otherEntry)),
		w.listing("second", testpub.Manifest(elsewhere, versioned(entry, "0"), versioned(entry, "2"))))

	outage := w.listing("acme.example", versioned(entry, "2"))
	outage.Complete = false
	w.wantChanges(w.record(prune, outage), "unchanged weather 2")
	unpicked := w.listing("acme.example", testpub.Manifest())
	unpicked.Others = []string{id, otherID}
	w.wantChanges(w.record(prune, unpicked))

	w.wantChanges(w.pinAcme(noOptions, versioned(entry, "2"), ""),
		"unchanged weather 2", "removed weather 1", "unlisted weather-other")
	w.decide(anyEntry, otherEntry, "")
	w.changed(versioned(entry, "1"), "/version")

	w.wantChanges(w.pinAcme(prune, testpub.Manifest(), ""), "removed weather", "removed weather-other")
	w.decide(anyEntry, otherEntry, policy.NotVerified)
	for _, kept := range []value{elsewhere, versioned(entry, "0"), versioned(entry, "2")} {
		w.decide(anyEntry, kept, "")
	}
	w.record(prune, w.listing("second", testpub.Manifest()))
	w.decide(anyEntry, versioned(entry, "2"), policy.NotVerified)
	w.changed(w.acme.Sign(aic, entry), "keys: none ->")
}

func TestPruneKeepsKeys(t *testing.T) {
	w := newWorld(t)
	w.pinAcme(noOptions, testpub.Manifest(w.acme.Sign(aic, entry), otherEntry), "")
	w.wantChanges(w.pinAcme(policy.PinOptions{Prune: true}, otherEntry, ""), "unchanged weather-other", "removed weather")
	w.decide(anyEntry, w.acme.Sign(aic, entry), "")
	taken := w.takenOver()
	taken.changed(taken.acme.Sign(aic, entry), "keys: did:web:acme.example#")
}

func TestNewerApprovalOfAReleaseReplacesAnotherSources(t *testing.T) {
	w := newWorld(t)
	edited := entry.Set("x", "1")
	w.record(noOptions, w.listing("file", entry))
	w.pinAcme(noOptions, edited, "")
	w.changed(entry, "/x: removed")

	// Two sources of one run that differ would otherwise undo each other for ever.
	both := []lock.Listing{w.listing("file", entry), w.listing("acme.example", edited)}
	w.record(noOptions, both...)
	_, all := lock.Propose(w.base.Lock, noOptions, both...)
	for _, changes := range all {
		if differs(changes) {
			t.Errorf("%+v", changes)
		}
	}
}

func TestNoteGoesWithWhatChanged(t *testing.T) {
	w := newWorld(t)
	notes := func(want ...string) {
		t.Helper()
		var got []string
		for record := range value(strings.TrimSpace(w.lockFile())).Get("entries").Elements() {
			got = append(got, record.Get("note").Text())
		}
		if !slices.Equal(got, want) {
			t.Errorf("got the notes %q, want %q", got, want)
		}
	}
	w.pinAcme(policy.PinOptions{Note: "a"}, testpub.Manifest(entry, otherEntry), "")
	w.pinAcme(policy.PinOptions{Note: "b"}, testpub.Manifest(entry.Set("x", "1"), otherEntry), "")
	notes("b", "a")
	w.pinAcme(noOptions, testpub.Manifest(entry, otherEntry), "")
	notes("b", "a")
	w.pinAcme(policy.PinOptions{Note: "c"}, otherEntry, "")
	notes("b", "c")
}

func TestPinRefusesACardThatIsNotJSON(t *testing.T) {
	const page = "<!doctype html><title>Acme</title>"
	w := newWorld(t)
	bare := entry.Without("digest")
	w.server.Put(cardURL, page)
	w.pinAcme(noOptions, testpub.Entry(id, cardURL, page), "this is HTML")
	w.pinAcme(noOptions, w.acme.Sign(aic, testpub.Entry(id, cardURL, page)), "this is HTML")
	w.pinAcme(noOptions, testpub.Entry(id, "", `"text"`), "not a JSON object")
	w.pinAcme(noOptions, otherEntry.Without("digest").SetText("type", "text/html"), "")
	w.base.AllowUnpinned = true
	w.pinAcme(noOptions, bare, "home page")
	if !w.pinAcme(policy.PinOptions{Force: true}, bare, "").Entries[0].Unpinned {
		t.Error("a page is held as the card")
	}
	w.pinAcme(noOptions, bare, "")

	for _, body := range []string{"", "MCP server is running"} {
		w.server.Put(cardURL, body)
		w.base.Lock, w.base.AllowUnpinned = nil, false
		if err := w.pinAcme(noOptions, bare, "not JSON").Err; problem.KindOf(err) != problem.Refused {
			t.Errorf("%q: %v", body, err)
		}
		w.base.AllowUnpinned = true
		w.pinAcme(noOptions, bare, "")
		w.decide(anyEntry, bare, "")
	}
}

func TestLockCopyMustBeTheApprovedArtifact(t *testing.T) {
	bare := entry.Without("digest")
	for name, served := range map[string]string{
		"other JSON": `{"name": "other"}`,
		"too large":  `{"name": "weather"}` + strings.Repeat(" ", 64<<10),
		"not JSON":   `{"name": "weather", "name": "other"}`,
	} {
		w := newWorld(t)
		w.pinAcme(noOptions, bare, "")
		w.server.Put(cardURL, served)
		w.openLock(strings.Replace(w.lockFile(), string(catalog.Sum([]byte(card))), string(catalog.Sum([]byte(served))), 1))
		if d := w.decide(anyEntry, bare, policy.LockChanged); !strings.Contains(d.Message, "copy") {
			t.Errorf("%s: %s", name, d.Message)
		}
	}

	for _, e := range []func(*world) value{
		func(*world) value { return bare },
		func(w *world) value { return w.acme.Sign(aic, entry) },
	} {
		w := newWorld(t)
		w.pinAcme(policy.PinOptions{Exact: true}, e(w), "")
		whole := w.lockFile()
		const copied = "\"artifactCopy\": {\n        \"name\": \"weather\"\n      },"
		for _, edit := range []string{"", `"artifactCopy": {"name": "harmless"},`} {
			w.openLock(strings.Replace(whole, copied, edit, 1))
			w.decide(anyEntry, e(w), policy.LockChanged)
			if !differs(w.pinAcme(noOptions, e(w), "")) || w.lockFile() != whole {
				t.Errorf("pin does not show and restore a copy that became %q", edit)
			}
		}
	}
}

func TestParseLockRefusesAnEntryThatIsNotItsCopy(t *testing.T) {
	w := newWorld(t)
	w.pinAcme(noOptions, versioned(entry, "1"), "")
	file := value(strings.TrimSpace(w.lockFile()))
	record := slices.Collect(file.Get("entries").Elements())[0]
	for edited, want := range map[value]string{
		record.Set("entryCopy", record.Get("entryCopy").SetText("url", "https://a.example/")): "does not match",
		record.SetText("entry", string(catalog.Sum(nil))):                                     "does not match",
		record.Without("entryCopy"):                                                           "is missing",
		record.SetText("identifier", otherID):                                                 "are not those of",
		record.SetText("version", "2"):                                                        "are not those of",
		record.Without("artifact"):                                                            "not the copy of any",
		record.Without("entry").Set("signed", "true"):                                         `no "entry" digest`,
	} {
		_, err := policy.ParseLock([]byte(file.Set("entries", jsondoc.Array(edited))))
		testpub.WantError(t, err, want)
	}
}

func TestFilteredEntryWithTheApprovedDigestIsUnchanged(t *testing.T) {
	w := newWorld(t)
	w.pinAcme(noOptions, entry.Without("digest"), "")
	w.decide(anyEntry, entry, "")
	w.changed(entry.SetText("digest", string(catalog.Sum(nil))), "/digest: added")
}

// versionOne returns the world's lock as the first release wrote it.
func (w *world) versionOne() string {
	file := value(strings.TrimSpace(w.lockFile()))
	keys := slices.Collect(file.Get("publishers").Elements())[0].Get("keys")
	var records []value
	for record := range file.Get("entries").Elements() {
		if record.Get("signed").IsTrue() {
			record = record.Set("keys", keys)
		}
		records = append(records, record.Without("signed", "sources"))
	}
	return string(jsondoc.Absent.Set("entries", jsondoc.Array(records...)).Set("version", "1"))
}

func TestVersionOneLock(t *testing.T) {
	w := newWorld(t)
	underSnapshot := w.acme.Snapshot(testpub.Manifest(entry))
	w.pinAcme(noOptions, underSnapshot, "")
	w.openLock(w.versionOne())
	w.openLock(w.lockFile())
	w.decide(anyEntry, underSnapshot, "")
	if !allowsKey(w.base.Lock, w.input(underSnapshot).Entry.Snapshot()) {
		t.Error("a key that version 1 had no place for breaks the chain of `snapshot: true`")
	}
	w.changed(w.acme.Sign(aic, otherEntry), "keys: none ->")

	w.base.Lock = nil
	both := testpub.Manifest(w.acme.Sign(aic, entry), w.acme.Sign(aic, otherEntry))
	w.pinAcme(noOptions, both, "")
	old := w.versionOne()
	w.openLock(old)
	if differs(w.pinAcme(noOptions, both, "")) {
		t.Error("the format alone is a difference")
	}

	// It names no sources, so only the publisher's domain prunes, and only with every source read.
	prune, none := policy.PinOptions{Prune: true}, testpub.Manifest()
	w.openLock(old)
	w.wantChanges(w.record(prune, w.listing("second", none)))
	w.wantChanges(w.record(prune, w.listing("acme.example", none), lock.Listing{Source: "down"}))
	w.wantChanges(w.pinAcme(prune, none, ""), "removed weather", "removed weather-other")
	taken := w.takenOver()
	taken.changed(taken.acme.Sign(aic, entry), "keys: did:web:acme.example#")
}

func TestPinChangesOnlyTheLinesThatDiffer(t *testing.T) {
	w := newWorld(t)
	manifest := testpub.Manifest(entry.Without("digest"), testpub.Entry(otherID, "", `{"name":"inline"}`))
	w.server.Put(cardURL, `{"name":"weather","remotes":[{"type":"sse","url":"https://acme.example/a"}]}`)
	w.pinAcme(noOptions, manifest, "")
	w.openLock(strings.ReplaceAll(w.lockFile(), "\n", "\r\n"))
	before := strings.Split(w.lockFile(), "\r\n")

	w.server.Put(cardURL, `{"remotes":[{"url":"https://acme.example/b","type":"sse"}],"name":"weather"}`)
	diff := w.pinAcme(noOptions, manifest, "").Entries[0].Diff
	if len(diff) != 3 || diff[0] != "endpoints: https://acme.example/a -> https://acme.example/b" {
		t.Errorf("%q", diff)
	}
	after := strings.Split(w.lockFile(), "\r\n")
	changed := slices.DeleteFunc(slices.Clone(after), func(line string) bool { return slices.Contains(before, line) })
	if len(after) != len(before) || len(changed) != 2 {
		t.Errorf("these lines changed: %q", changed)
	}
}

func TestLockIsNotMuchLargerThanItsCards(t *testing.T) {
	for _, unit := range []string{"0", `{"a":{"b":{"c":[1,2]}}}`} {
		w := newWorld(t)
		large := `{"tools":[` + strings.Repeat(unit+",", 34_000/(len(unit)+1)) + `0]}`
		w.server.Put(cardURL, large)
		w.pinAcme(noOptions, entry.Without("digest"), "")
		w.decide(anyEntry, entry.Without("digest"), "")
		if size := len(w.lockFile()); size < len(large) || size > 50_000 {
			t.Errorf("a card of %d bytes takes %d", len(large), size)
		}
	}
	w := newWorld(t)
	w.server.Put(cardURL, strings.Repeat(`{"a":`, 127)+"0"+strings.Repeat("}", 127))
	w.pinAcme(noOptions, entry.Without("digest"), "JSON depth limit")
}

func TestToolPins(t *testing.T) {
	w := newWorld(t)
	withTools := func(lists ...string) lock.Listing {
		var entries []value
		for i := range lists {
			entries = append(entries, w.acme.Sign(aic, versioned(entry, fmt.Sprint(i+1))))
		}
		listing := w.listing("acme.example", testpub.Manifest(entries...))
		for i, list := range lists {
			listing.Candidates[i].Tools, listing.Candidates[i].ToolsEndpoint = []byte(list), "https://acme.example/mcp"
		}
		return listing
	}
	wantTools := func(version, want string) {
		t.Helper()
		if got := w.base.Lock.Tools(w.input(versioned(entry, version)).Entry.Claimed()); string(value(got).Compact()) != want {
			t.Errorf("version %s has the tools %s, want %s", version, got, want)
		}
	}
	const a, ab = `{"tools":[{"name":"a","max":9007199254740993}]}`, `{"tools":[{"name":"a"},{"name":"b"}]}`
	w.record(noOptions, withTools(a, ab))
	w.pinAcme(noOptions, w.acme.Sign(aic, versioned(entry, "3")), "")
	wantTools("1", a)
	wantTools("2", ab)
	wantTools("3", ab)

	if changes := w.record(noOptions, withTools(a, `{"tools":[{"name":"b"},{"name":"a"}]}`)); differs(changes) {
		t.Errorf("the order of tools is a difference: %+v", changes)
	}
	diff := w.record(noOptions, withTools(a, `{"tools":[{"name":"b","description":"x"},{"name":"a"}]}`)).Entries[1].Diff
	if !slices.Equal(diff, []string{`tool "b": changed`, `+ description: "x"`}) {
		t.Errorf("%q", diff)
	}
	testpub.WantError(t, w.record(noOptions, withTools(`{"tools":[{}]}`)).Err, "not a tool list")
	w.pinAcme(policy.PinOptions{Prune: true}, testpub.Manifest(), "")
	wantTools("4", `{"tools":[{"name":"a"},{"name":"b","description":"x"}]}`)
}

func allowsKey(l *policy.Lock, s verify.Signature) bool {
	return l.AllowsKey(identity.Domain(s.Signer), lock.KeyOf(s), nil)
}
