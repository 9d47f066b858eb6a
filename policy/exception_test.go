package policy_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

const waiving = `version: 1
exceptions:
  - name: late
    match: {tags: finance}
    waives: [audited]
    until: 2027-03-31
    reason: Audit booked.
rules:
  - name: audited
    require: {attestations: [type: SOC2-Type2]}
    tools: {deny: delete}
`

var (
	march = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	april = time.Date(2027, 4, 1, 0, 0, 0, 0, time.UTC)
)

// newWorldInMarch returns a world whose signatures outlast the exception.
func newWorldInMarch(t *testing.T) *world {
	w := newWorld(t)
	w.base.Now = march
	w.acme.ExpiresAt = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	return w
}

func TestExceptionLastsThroughItsLastDay(t *testing.T) {
	w := newWorldInMarch(t)
	signed := w.acme.Sign(aic, entry)
	for now, warning := range map[time.Time]string{
		april.AddDate(0, 0, -14).Add(-time.Second): "",
		april.AddDate(0, 0, -14):                   "the exception late ends on 2027-03-31: Audit booked.",
		april.Add(-time.Second):                    "the exception late ends on 2027-03-31: Audit booked.",
	} {
		w.base.Now = now
		d := w.decide(waiving, signed, "")
		if d.Exception != "late" || d.Rule != "audited" || !d.Until.Equal(april) || strings.Join(d.Warnings, "\n") != warning {
			t.Errorf("at %v: got %+v", now, d)
		}
	}
	w.base.Now = april
	wantText(t, w.decide(waiving, signed, policy.AttestationMissing).Message, "the exception late ended on 2027-03-31")

	instant := strings.Replace(waiving, "2027-03-31", "2027-03-01T02:00:01+02:00", 1)
	w.base.Now = march
	w.decide(instant, signed, "")
	w.base.Now = march.Add(time.Second)
	w.decide(instant, signed, policy.AttestationMissing)

	renewed := strings.Replace(waiving, "rules:", "  - {name: later, waives: audited, until: 2027-06-30, reason: Moved.}\nrules:", 1)
	if d := w.decide(renewed, signed, ""); d.Exception != "later" {
		t.Errorf("got %+v", d)
	}
}

func TestExceptionShowsOnlyWhereItIsNeeded(t *testing.T) {
	w := newWorldInMarch(t)
	w.base.Now = april.Add(-time.Hour)
	audited := w.acme.Sign(aic, entry, report)
	if d := w.decide(waiving, audited, ""); d.Exception != "" || d.Warnings != nil || !d.Until.Equal(w.acme.ExpiresAt) {
		t.Errorf("got %+v", d)
	}
	w.server.Handle(reportURL, failing)
	if d := w.decide(waiving, audited, ""); d.Exception != "late" {
		t.Errorf("got %+v", d)
	}
}

func TestExceptionToARuleThatNeedsAnAssessor(t *testing.T) {
	w := newWorldInMarch(t)
	text := strings.Replace(waiving, "[type: SOC2-Type2]", "[{type: SOC2-Type2, issuers: did:web:assessor.example}]", 1)
	plain := w.acme.Sign(aic, entry)

	// The allowance lasts as long as the report or the exception does.
	w.assessor.ExpiresAt = time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC)
	assessed := w.assessor.SignRelease(aic, plain, report)
	if d := w.decide(text, assessed, ""); d.Exception != "" || !d.Until.Equal(w.assessor.ExpiresAt) {
		t.Errorf("got %+v", d)
	}
	if d := w.decide(strings.Replace(text, "2027-03-31", "2099-06-30", 1), assessed, ""); d.Until.Month() != time.July {
		t.Errorf("got %+v", d)
	}

	w.server.Put(reportURL, "forged")
	if d := w.decide(text, assessed, ""); d.Exception != "late" || !d.Until.Equal(april) {
		t.Errorf("got %+v", d)
	}
}

func TestExceptionWaivesNothingElse(t *testing.T) {
	w := newWorldInMarch(t)
	signed := w.acme.Sign(aic, entry)
	if w.decide(waiving, signed, "").Tools.Allows("delete") {
		t.Error("the exception lifts the rule's tools")
	}
	w.decide(waiving, w.acme.Sign(aic, entry.Without("tags")), policy.AttestationMissing)
	w.decide(waiving+"  - require: {logged: true}", signed, policy.NotLogged)
	w.decide(waiving+"deny: [{name: audited, match: {tags: finance}}]", signed, policy.Denied)
	w.decide(waiving+"    match: {tags: other}", signed, policy.NoRuleMatches)
	w.decide(waiving, entry, policy.NotVerified)
	w.decide(waiving, w.acme.Snapshot(testpub.Manifest(signed)).Set("x", "1"), policy.SnapshotInvalid)

	// A mirror cannot claim an exception by adding a tag, nor a publisher by another spelling.
	w.decide(waiving, w.acme.SignRelease(aic, entry), policy.NotCovered)
	w.decide(strings.Replace(waiving, "tags: finance", "url: 'https://ACME.example/weather.json'", 1), signed, policy.AttestationMissing)

	w.approve(entry)
	w.decide(waiving, entry, "")
	w.decide(waiving, entry.Set("x", "1"), policy.LockChanged)
	w.base.Lock = nil
	w.server.Put(reportURL, "forged")
	w.decide(waiving, w.acme.Sign(aic, entry, report), policy.NotVerified)
	w.server.Put(cardURL, "other")
	w.decide(waiving, signed, policy.NotVerified)
}

func trying(rule string) string {
	return "version: 1\nrules:\n- {name: trial, mode: warn, " + rule + "}\n- {name: all}"
}

func TestWarnRule(t *testing.T) {
	w := newWorld(t)
	e := w.serve(remotes("https://evil.example/"))
	signed := w.assessor.SignRelease(aic, w.acme.Sign(aic, e), report)
	w.provenance = &policy.Provenance{}
	for rule, want := range map[string]string{
		"require: {logged: true}":            "the rule trial would deny it with not_logged: ",
		"require: {endpoints: publisher}":    "endpoint_not_allowed",
		"require: {cel: 'entry.absent > 1'}": "cel_error",
		"require: {attestations: [{type: SOC2-Type2, issuers: did:web:assessor.example, signedWithin: 1h}]}": "",
		"match: {tags: other}, require: {logged: true}":                                                      "",
		"tools: {deny: '*'}": "",
	} {
		d := w.decide(trying(rule), signed, "")
		warnings := strings.Join(d.Warnings, "\n")
		if !strings.Contains(warnings, want) || (want == "") != (warnings == "") {
			t.Errorf("%s: got %q", rule, warnings)
		}
		if d.Rule != "all" || !d.Tools.Allows("a") || !d.Until.Equal(w.acme.ExpiresAt) {
			t.Errorf("%s: got %+v", rule, d)
		}
	}
	w.decide("version: 1\nrules: [mode: warn]", signed, policy.NoRuleMatches)

	for _, deny := range []string{"match: {publisher: acme.example}", "endpoints: evil.example"} {
		d := w.decide(denying("mode: warn, "+deny), signed, "")
		wantText(t, strings.Join(d.Warnings, "\n"), "the rule deny[0] would deny it with denied")
	}
	d := w.decide(requiring("covers: release")+"\n- {mode: warn, match: {tags: a}}", w.acme.SignRelease(aic, e), "")
	wantText(t, strings.Join(d.Warnings, "\n"), "not_covered")
	d = w.decide(trying("require: {signedWithin: 90d}"), w.approve(e), "")
	wantText(t, strings.Join(d.Warnings, "\n"), "signature_too_old")
}

func TestWarnRuleChangesNoDecision(t *testing.T) {
	w := newWorld(t)
	w.server.Put(reportURL, "forged")
	signed := w.acme.Sign(aic, entry, report)
	reviewed := "require: {attestations: [{type: SOC2-Type2, digests: " + report.Get("digest").Text() + "}]}"

	// It neither causes a fetch that would make the entry invalid, nor spares one.
	w.decide(trying("require: {attestations: [type: SOC2-Type2]}")+"\n- "+reviewed, signed, "")
	w.decide(trying("require: {cel: 'size(attestations) > 0'}")+"\n- "+reviewed, signed, "")
	w.decide(trying(reviewed), signed, policy.NotVerified)

	// Its requests come after all others.
	assessed := w.assessor.SignRelease(aic, w.acme.Sign(aic, entry), report)
	p := w.parse(trying("require: {attestations: [{type: SOC2-Type2, issuers: did:web:assessor.example}]}"))
	if d := p.Decide(w.input(assessed)); !d.CheckArtifact {
		t.Errorf("got %+v", d)
	}
}
