package policy_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

const day = 24 * time.Hour

func soc2From(issuers string) string {
	return requiring("attestations: [{type: SOC2-Type2, issuers: [" + issuers + "]}]")
}

// reviewing returns a review of a publisher's SOC2 report that ends some time from now.
func (w *world) reviewing(publisher string, left time.Duration) string {
	until := w.base.Now.Add(left).UTC().Format(time.RFC3339Nano)
	return "\nreviews:\n- {match: {publisher: [" + publisher + "]}, type: SOC2-Type2, until: " + until + ", note: GRC-7}"
}

func (w *world) statement() value {
	return w.assessor.Statement("did:web:acme.example", "SOC2-Type2", "report")
}

func TestWhoseWordMeetsARequirement(t *testing.T) {
	w := newWorld(t)
	own, endorsed := w.acme.Sign(aic, entry, report), w.acme.Sign(aic, entry, w.statement())
	const missing = policy.AttestationMissing
	for _, c := range []struct {
		issuers  string
		manifest value
		want     policy.Reason
	}{
		{"publisher", own, ""},
		{"publisher", endorsed, ""},
		{"publisher", w.assessor.SignRelease(aic, w.acme.Sign(aic, entry), report), missing},
		{"reviewed", own, missing},
		{"reviewed", endorsed, missing},
		{"did:web:assessor.example", own, missing},
		{"did:web:assessor.example", endorsed, ""},
		{"did:web:other.example", endorsed, missing},
		{"reviewed, did:web:assessor.example", endorsed, ""},
	} {
		w.decide(soc2From(c.issuers), c.manifest, c.want)
	}
}

func TestAReviewCountsWhereARuleTakesIt(t *testing.T) {
	w := newWorld(t)
	signed, review := w.acme.Sign(aic, entry), w.reviewing("acme.example", 30*day)
	d := w.decide(soc2From("reviewed")+review, signed, "")
	if len(d.Reviews) != 1 || d.Reviews[0].Message != "GRC-7" || !d.Until.Equal(w.base.Now.Add(30*day)) || d.Warnings != nil {
		t.Errorf("got %+v", d)
	}

	const missing = policy.AttestationMissing
	w.decide(soc2From("publisher")+review, signed, missing)
	w.decide(requiring("attestations: [type: SOC2-Type2]")+review, signed, missing)
	w.decide(requiring("attestations: [{type: HIPAA, issuers: [reviewed]}]")+review, signed, missing)
	w.decide(soc2From("reviewed")+w.reviewing("other.example", day), signed, missing)
	ended := w.decide(soc2From("reviewed")+w.reviewing("acme.example", 0), signed, missing)
	wantText(t, ended.Message, "our review ended")

	// A review is no approval of whoever claims the name.
	w.decide(soc2From("reviewed")+review, entry, policy.NotVerified)
	w.decide(soc2From("reviewed")+review, w.approve(entry), "")
}

func TestFaultsOfReviewsAndLabels(t *testing.T) {
	const needs = "a review needs a type, an until, and a match on publisher or identifier"
	for section, want := range map[string]string{
		"reviews: [{match: {tags: [finance]}, type: SOC2, until: 2030-01-01}]":            needs,
		"reviews: [{type: SOC2, until: 2030-01-01}]":                                      needs,
		"reviews: [{match: {publisher: [a.example]}, until: 2030-01-01}]":                 needs,
		"reviews: [{match: {publisher: [a.example]}, type: SOC2}]":                        needs,
		"reviews: [{match: {publisher: [a.example]}, type: SOC2, until: May}]":            "until must be a date",
		"labels: [{labels: [phi]}]":                                                       "needs match and labels",
		"labels: [{match: {publisher: [a.example]}}]":                                     "needs match and labels",
		"labels: [{match: {tags: [a]}, labels: [a]}, {match: {label: [a]}, labels: [b]}]": "by another label",
		"labels: [{match: {tags: [a]}, labels: [phi]}]\ndeny: [{match: {label: [pih]}}]":  "the file gives only phi",
	} {
		wantDoubt(t, anyEntry+"\n"+section, want, true)
	}
	idle := "\nreviews: [{match: {publisher: [a.example]}, type: SOC2, until: 2030-01-01}]"
	wantDoubt(t, anyEntry+idle, "no rule accepts this review", false)
}

func TestALabelIsOurOwnWord(t *testing.T) {
	w := newWorld(t)
	labelling := func(match string) string { return "\nlabels: [{match: {" + match + "}, labels: [phi]}]" }
	ours, others := labelling("publisher: [acme.example]"), labelling("publisher: [other.example]")
	claimed := w.acme.Sign(aic, entry.Set("label", `["phi"]`).Set("labels", `["phi"]`))

	w.decide(matching("label: [phi]")+ours, w.acme.Sign(aic, entry), "")
	w.decide(matching("label: [phi]")+others, claimed, policy.NoRuleMatches)
	w.decide(denying("match: {label: [phi]}")+ours, claimed, policy.Denied)
	w.decide(denying("match: {label: [phi]}")+others, claimed, "")

	// Whoever serves the manifest can change a tag that the signature leaves out.
	lenient := matching("label: [phi]") + "\n  require: {covers: release}"
	w.decide(lenient+ours, w.acme.SignRelease(aic, entry), "")
	w.decide(lenient+labelling("tags: [finance]"), w.acme.SignRelease(aic, entry), policy.NotCovered)
	w.decide(denying("match: {label: [phi]}")+ours, w.approve(entry), policy.Denied)
}

func TestWhatLapsesIsAnnounced(t *testing.T) {
	w := newWorld(t)
	wantNotice := func(text string, manifest value, want string) {
		t.Helper()
		got := strings.Join(w.decide(text, manifest, "").Warnings, "\n")
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s\ngot %q, want %q", text, got, want)
		}
	}
	ending := func(left time.Duration) value {
		return report.SetText("validUntil", w.base.Now.Add(left).UTC().Format(time.RFC3339))
	}
	signed := w.acme.Sign(aic, entry)
	wantNotice(soc2From("reviewed")+w.reviewing("acme.example", 14*day), signed, "our review of its SOC2-Type2")
	wantNotice(soc2From("reviewed")+w.reviewing("acme.example", 15*day), signed, "")
	wantNotice(soc2From("publisher"), w.acme.Sign(aic, entry, ending(13*day)), "attestation from did:web:acme.example")
	wantNotice(soc2From("publisher"), w.acme.Sign(aic, entry, ending(15*day)), "")
	wantNotice(anyEntry, w.acme.Sign(aic, entry, ending(day)), "")

	// What is already replaced does not lapse.
	wantNotice(soc2From("publisher"), w.acme.Sign(aic, entry, ending(day), ending(60*day)), "")
	wantNotice(soc2From("reviewed, publisher")+w.reviewing("acme.example", day), w.acme.Sign(aic, entry, report), "")

	w.base.Now = w.acme.ExpiresAt.Add(-day)
	wantNotice(anyEntry, signed, "the signature of did:web:acme.example expires")
	w.base.Now, w.acme.ExpiresAt = w.acme.IssuedAt, w.acme.IssuedAt.Add(7*day)
	wantNotice(anyEntry, w.acme.Sign(aic, entry), "")
}

func TestEveryFailingRuleIsNamed(t *testing.T) {
	w := newWorld(t)
	d := w.decide(`version: 1
deny: [{name: no-finance, description: Ask legal, match: {tags: [finance]}}]
rules:
- {name: met}
- {name: soc2, description: Ask GRC, require: {attestations: [type: SOC2-Type2], logged: true}}
- {name: trial, mode: warn, require: {logged: true}}
`, w.acme.Sign(aic, entry), policy.Denied)
	var got []string
	for _, f := range d.Failures() {
		got = append(got, f.Rule+"/"+string(f.Reason)+"/"+f.Description)
	}
	slices.Sort(got[1:])
	want := []string{"no-finance/denied/Ask legal", "soc2/attestation_missing/Ask GRC", "soc2/not_logged/Ask GRC"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if allowed := w.decide(anyEntry, w.acme.Sign(aic, entry), ""); allowed.Failures() != nil {
		t.Errorf("an allowance has the failures %v", allowed.Failures())
	}
}

func TestAnAssessorsOutageIsNoAnswer(t *testing.T) {
	w := newWorld(t)
	w.assessor = w.unreachable("down.example")
	w.wantOutage(soc2From("did:web:down.example"), w.acme.Sign(aic, entry, w.statement()), policy.AttestationMissing, true)
	w.assessor = w.server.Publisher("assessor.example")
	w.assessor.Key = testpub.NewKey(t)
	w.wantOutage(soc2From(w.assessor.ID), w.acme.Sign(aic, entry, w.statement()), policy.AttestationMissing, false)
}
