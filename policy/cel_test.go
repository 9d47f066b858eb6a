package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

func expression(cel string) string { return requiring("cel: '" + cel + "'") }

func TestCEL(t *testing.T) {
	w := newWorld(t)
	forged := *w.assessor
	forged.Key = testpub.NewKey(t)
	e := entry.Set("list", value("[0"+strings.Repeat(",0", 999)+"]")).SetText("big", strings.Repeat("a", 1<<20))
	signed := forged.SignRelease(aic, w.acme.Sign(aic, e, report), report.SetText("type", "ISO"))
	for cel, want := range map[string]policy.Reason{
		`publisher == "acme.example" && signer == "did:web:acme.example" && now > timestamp("2020-01-01T00:00:00Z")`:  "",
		`entry.extensions["com.example.tier"].levels[0].n == 1`:                                                       "",
		`attestations.exists(a, a.type == "SOC2-Type2" && a.selfAsserted && a.issuer == signer && a.signedAt <= now)`: "",
		`attestations.exists(a, a.type == "ISO")`:                                                                     policy.CELFalse,
		`entry.tags.exists(t, t == "beta")`:                                                                           policy.CELFalse,
		`entry.absent == 1`:                                                                                           policy.CELError,
		`entry.tags`:                                                                                                  policy.CELError,
		`!has(entry.big)`:                                                                                             policy.CELError,
		`entry.list.all(a, entry.list.all(b, a == b))`:                                                                policy.CELError,
	} {
		if d := w.decide(requiring("cel: '"+cel+"'"), signed, want); strings.Contains(cel, "list") && !strings.Contains(d.Message, "CEL cost limit") {
			t.Error(d.Message)
		}
	}
}

func TestCELHoldsUnderAnyCaseOfATag(t *testing.T) {
	w := newWorld(t)
	// A long list, and one that holds more than text, are read in another way.
	for _, more := range []string{"", ",1", `,"` + strings.Repeat("x", 5000) + `"`} {
		signed := w.acme.Sign(aic, entry.Set("tags", value(`["Beta","team-a"`+more+`]`)))
		for cel, want := range map[string]policy.Reason{
			`!("beta" in entry.?tags.orValue([]))`:                         policy.CELFalse,
			`!("Team-A" in entry["ta" + "gs"])`:                            policy.CELFalse,
			`!("beta" in entry.tags) && publisher != "Beta"`:               policy.CELFalse,
			`!entry.tags.exists(t, string(t).startsWith("TEAM-"))`:         policy.CELFalse,
			`!entry.tags.exists(t, string(t).matches("^(al|be)ta"))`:       policy.CELFalse,
			`"beta" in entry.tags`:                                         policy.CELFalse,
			`"Beta" in entry.tags && publisher != "beta"`:                  "",
			`!entry.tags.exists(t, string(t).matches("^BETA$"))`:           policy.CELFalse,
			`!entry.tags.exists(t, string(t).matches("^Team-[a-z]$"))`:     policy.CELFalse,
			`!entry.tags.exists(t, string(t).indexOf("bet") >= 0)`:         policy.CELFalse,
			`entry.tags[0] != "beta"`:                                      policy.CELFalse,
			`entry.tags[0].matches("^B[a-z]+$") && "team-a" in entry.tags`: "",
			`!entry.tags.exists(t, string(t).matches("[A-Z]{2}"))`:         "",
			`!("alpha" in entry.tags)`:                                     "",
		} {
			w.decide(expression(cel), signed, want)
		}
	}
}

// One policy judges many entries, and no result may leak from one to the next.
func TestCELResultsFollowTheirInput(t *testing.T) {
	w := newWorld(t)
	inline := testpub.Entry(id, "", card)
	other := w.server.Publisher("other.example").Sign(aic, inline.SetText("identifier", "urn:air:other.example:a").Set("a", "1"))
	for cel, denied := range map[string]value{
		`entry.?a.orValue(0) == 1 && !has(entry.b)`: w.acme.Sign(aic, inline.Set("b", "1")),
		`entry.a == 1`: w.acme.Sign(aic, inline.Set("a", "2")),
		`entry.a == 1 && publisher == "acme.example"`:              other,
		`entry.a == 1 && signer == "did:web:acme.example"`:         other,
		`entry.a == 1 && entry["ident" + "ifier"] == "` + id + `"`: other,
	} {
		p, err := policy.Parse([]byte(requiring("cel: '" + cel + "'")))
		testpub.WantError(t, err, "")
		for range 2 {
			if !p.Decide(w.input(w.acme.Sign(aic, inline.Set("a", "1")))).Allow || p.Decide(w.input(denied)).Allow {
				t.Error(cel)
			}
		}
	}
	p, _ := policy.Parse([]byte(requiring(`cel: 'now < timestamp("2100-01-01T00:00:00Z")'`)))
	in := w.input(w.acme.Sign(aic, inline))
	allowed := p.Decide(in).Allow
	if in.Now = in.Now.AddDate(100, 0, 0); !allowed || p.Decide(in).Allow {
		t.Error("the result does not follow the time")
	}
}

func TestCELSeesAContributorOnlyByName(t *testing.T) {
	w := newWorld(t)
	assessed := w.assessor.SignRelease(aic, w.acme.Sign(aic, entry), report)
	const independent = `cel: 'attestations.exists(a, a.type == "SOC2-Type2" && !a.selfAsserted)'`
	w.decide(requiring(independent), assessed, policy.CELFalse)
	w.decide(requiring(independent+", attestations: [{type: SOC2-Type2, issuers: did:web:assessor.example}]"), assessed, "")
	w.decide(requiring(`cel: 'attestations.exists(a, a.issuer == "did:web:assessor.example")'`), assessed, "")
}

func TestCELSeesStrangersOnlyThroughAnAttestationsIssuer(t *testing.T) {
	w := newWorld(t)
	e := entry.Set("metadata", `{"issuer": "x", "list": [{"issuer": "x"}]}`)
	assessed := w.assessor.SignRelease(aic, w.acme.Sign(aic, e), report)
	for reading, sees := range map[string]bool{
		`entry.metadata.issuer == "x"`:                                      false,
		`entry.metadata["issuer"] == "x"`:                                   false,
		`{"issuer": "x"}.issuer == "x"`:                                     false,
		`entry.metadata.list.all(a, a.issuer == "x")`:                       false,
		`entry.metadata.list.all(attestations, attestations.issuer == "x")`: false,
		`attestations.all(a, entry.metadata.list.all(a, a.issuer == "x"))`:  false,
		`attestations.map(a, entry.metadata).all(m, m.issuer == "x")`:       false,
		`(size(attestations) > 0 ? entry.metadata : {}).?issuer.hasValue()`: false,
		`attestations.all(a, has(a.issuer) && "issuer" in a)`:               false,

		`attestations.all(a, a.issuer != "")`:                           true,
		`attestations.all(a, a["issuer"] != "")`:                        true,
		`attestations.all(a, a.?issuer.orValue("") != "")`:              true,
		`attestations[0].issuer != ""`:                                  true,
		`attestations.filter(a, a.type != "").all(b, b.issuer != "")`:   true,
		`attestations.map(a, {"it": a}).all(b, b.it.issuer != "")`:      true,
		`[attestations].all(list, (list + []).all(a, a.issuer != ""))`:  true,
		`attestations.first().optMap(a, a.issuer != "").orValue(false)`: true,
		`"did:web:assessor.example" in .attestations.map(a, a.issuer)`:  true,
	} {
		want := policy.CELFalse
		if sees {
			want = ""
		}
		w.decide(expression(reading+` && attestations.exists(a, a.type == "SOC2-Type2")`), assessed, want)
	}
}

func TestCELHoldsWithAndWithoutWhatIsUnread(t *testing.T) {
	const (
		noAdvisory = `!attestations.exists(a, a.type == "advisory" && a.issuer != "" && a.status == "verified")`
		audited    = `attestations.exists(a, a.type == "SOC2-Type2")`
		gone       = "https://acme.example/gone"
	)
	w := newWorld(t)
	advisory := testpub.Attestation("advisory", gone, "bad")
	plain := w.acme.Sign(aic, entry)

	for name, e := range map[string]value{
		"unavailable":        w.acme.Sign(aic, entry, advisory),
		"unpinned":           w.acme.Sign(aic, entry, advisory.Without("digest")),
		"mismatched":         w.assessor.SignRelease(aic, plain, advisory.SetText("uri", reportURL)),
		"issuer unavailable": w.unreachable("cert.example").SignRelease(aic, plain, advisory),
	} {
		d := w.decide(expression(noAdvisory), e, policy.CELFalse)
		wantText(t, d.Message, `with and without the attestation "advisory"`)
		if d.Outage {
			t.Errorf("%s: an advisory that is listed is taken for an outage", name)
		}
		w.decide(expression(`attestations.exists(a, a.type == "advisory" && a.issuer != "")`), e, policy.CELFalse)
	}

	// A digest that was reviewed does not show who vouches for it.
	reviewed := "attestations: [{type: SOC2-Type2, digests: " + report.Get("digest").Text() + "}], "
	claimed := w.unreachable("cert.example").SignRelease(aic, w.acme.Sign(aic, entry, report), report)
	w.decide(requiring(reviewed+`cel: 'attestations.exists(a, a.issuer == "did:web:cert.example")'`), claimed, policy.CELFalse)

	// What the expression does not turn on may be out of reach.
	w.decide(expression(audited), w.acme.Sign(aic, entry, report, advisory), "")
	w.decide(expression(`attestations.all(a, a.status == "verified")`), w.acme.Sign(aic, entry, advisory), policy.CELFalse)

	// This holds with both and with neither, but not with the advisory alone.
	fix := testpub.Attestation("fix", gone, "fixed")
	fixed := expression(noAdvisory + ` || attestations.exists(a, a.type == "fix")`)
	if d := w.decide(fixed, w.acme.Sign(aic, entry, advisory, fix), policy.CELFalse); !d.Outage {
		t.Error("it would hold if both could be fetched")
	}

	many := []value{report}
	for i := range 10 {
		many = append(many, testpub.Attestation(fmt.Sprint("report ", i), gone, "x"))
	}
	w.decide(expression(audited), w.acme.Sign(aic, entry, many...), "")
	d := w.decide(expression(audited), w.acme.Sign(aic, entry, append(many, fix)...), policy.CELError)
	wantText(t, d.Message, "unread attestations per expression limit of 10")
	// The runs share one limit.
	costly := expression(`attestations.all(a, [1, 2, 3, 4, 5, 6, 7, 8].all(b, b > 0))`)
	wantText(t, w.decide(costly, w.acme.Sign(aic, entry, many...), policy.CELError).Message, "CEL cost limit")
}

// Each of these would take seconds, minutes or gigabytes if it ran.
func TestCELIsChargedBeforeItRuns(t *testing.T) {
	w := newWorld(t)
	var keys []string
	for i := range 50_000 {
		keys = append(keys, fmt.Sprintf(`"k%d":0`, i))
	}
	signed := w.input(w.acme.Sign(aic, testpub.Entry(id, "", card).
		SetText("long", strings.Repeat("a", 600_000)).
		SetText("near", strings.Repeat("a", 300_000)+"b").
		SetText("repeats", strings.Repeat("[ab]{1000}", 50)+"c").
		SetText("folds", "(?i)"+strings.Repeat(`[B-\x{1E942}]`, 700)).
		Set("list", value(`[""`+strings.Repeat(`,""`, 4999)+"]")).
		Set("nested", value("[[0"+strings.Repeat(",0", 200_000)+"]]")).
		Set("object", value("{"+strings.Join(keys, ",")+"}"))))
	for _, cel := range []string{
		`entry.long.indexOf(entry.near) >= 0`,
		`entry.long.indexOf(entry.near, 1) >= 0`,
		`entry.long.lastIndexOf(entry.near) >= 0`,
		`entry.long.contains(entry.near)`,
		`entry.long.replace("a", entry.long) != ""`,
		`entry.long.replace("", entry.long, -1) != ""`,
		`size(entry.long.split(entry.near)) > 0`,
		`size(entry.long.split("")) > 0`,
		`size(entry.long.split("a")) > 0`,
		`entry.list.join(entry.long) != ""`,
		`entry.list.map(x, entry.long).join() != ""`,
		`"%s".format([entry.list.map(x, entry.long)]) != ""`,
		`entry.long.matches(entry.repeats)`,
		`matches(entry.long, entry.repeats)`,
		`entry.long.matches("[ab]{1000}c")`,
		`"a".matches(entry.folds)`,
		`entry.list.all(x, size(entry.long) > 0)`,
		`entry.list.all(x, entry.long != "b")`,
		`entry.list.all(x, entry.long + entry.long != "")`,
		`entry.list.all(x, entry.long.charAt(0) == "a")`,
		`entry.list.all(x, strings.quote(entry.long) != "")`,
		`entry.list.all(x, entry.nested == entry.nested)`,
		`entry.list.all(x, optional.of(entry.nested) == optional.of(entry.nested))`,
		`entry.list.all(x, entry.nested[0] in entry.nested)`,
		`entry.list.all(x, !entry.object[?entry.long].hasValue())`,
		`entry.list.all(x, entry.object.exists(k, true))`,
		`entry.long.indexOf(entry.near) >= 0 || true`,
	} {
		d := w.parse(expression(cel)).Decide(signed)
		if d.Reason != policy.CELError || !strings.Contains(d.Message, "CEL cost limit") {
			t.Errorf("%s\ngot %+v", cel, d)
		}
	}
}

func TestCELFunctionsWorkUnderTheMeter(t *testing.T) {
	w := newWorld(t)
	e := entry.SetText("s", "Hello, World").SetText("long", strings.Repeat("a", 20_000)).
		Set("list", value("[0"+strings.Repeat(",0", 2999)+"]")).Set("m", `{"Hello": [1, 2]}`)
	signed := w.acme.Sign(aic, e)
	for _, cel := range []string{
		`entry.s.indexOf("o") == 4 && entry.s.lastIndexOf("o") == 8 && entry.s.indexOf("o", 5) == 8`,
		`entry.s.replace("l", entry.tags[0], 1) == "Hefinancelo, World" && entry.s.split(", ").join("+") == "Hello+World"`,
		`"%s %d".format([entry.s.lowerAscii(), size(entry.s)]) == "hello, world 12" && strings.quote(entry.s) != entry.s`,
		`entry.s.matches("^H[a-z]{1,64}") && entry.url.matches("^https://" + publisher) && !matches(entry.s, "(?i)^x")`,
		`entry.m[entry.s.substring(0, 5)][1] == 2 && entry.m[?entry.s].orValue([]) == [] && entry.m.all(k, k in entry.m)`,
		`entry.tags[0] in ["a", "finance"] && "finance" in entry.tags && !(entry.s in [publisher, signer])`,
		`size(entry.list.map(x, x + 1.0).filter(x, x == 1.0)) == 3000 && entry.tags.exists_one(t, t.startsWith("fin"))`,
		`(entry.s.endsWith("d") ? entry.s : entry.absent).trim().reverse().charAt(0) == "d"`,
		`entry.absent.contains(entry.s) || entry.s.contains(entry.s)`,
		`!entry.long.contains("beta") && entry.long.matches("^a+$") && entry.long.upperAscii() != entry.long`,
		`now - duration("1h") < now && int(entry.m.Hello[0]) == 1 && type(entry.s) == string`,
	} {
		w.decide(expression(cel), signed, "")
	}
}

func TestCELReadsTheCard(t *testing.T) {
	w := newWorld(t)
	signed := w.acme.Sign(aic, w.serve(remotes("https://MCP.acme.example/a").SetText("name", "weather")))
	w.decide(expression(`artifact.name == "weather" && mediaType == "application/mcp-server-card+json"`), signed, "")
	w.decide(expression(`artifact.name == "other"`), signed, policy.CELFalse)
	w.decide(expression(`endpoints == [{"protocol": "mcp", "transport": "streamable-http", `+
		`"url": "https://MCP.acme.example/a", "host": "mcp.acme.example"}]`), signed, "")
	w.decide(expression(`artifact.name == "inline"`), w.acme.Sign(aic, testpub.Entry(id, "", `{"name": "inline"}`)), "")

	// An address that is no endpoint neither hides from an expression nor meets it.
	plain := w.acme.Sign(aic, w.serve(remotes("http://evil.example/")))
	w.decide(expression(`!endpoints.exists(e, e.host == "evil.example")`), plain, policy.CELFalse)
	w.decide(expression(`size(endpoints) > 0`), plain, policy.CELFalse)

	for _, content := range []value{"<html>", `{"a": 1, "a": 2}`} {
		unreadable := w.acme.Sign(aic, w.serve(content))
		w.decide(expression(`!has(artifact.beta)`), unreadable, policy.CELError)
		w.decide(expression(`endpoints.all(e, false)`), unreadable, policy.CELError)
	}
	skill := w.acme.Sign(aic, w.serve("# Skill").SetText("type", "text/markdown"))
	w.decide(expression(`mediaType == "text/markdown" || artifact.name == "a"`), skill, "")
	large := w.acme.Sign(aic, w.serve(value(`{"a": "`+strings.Repeat("a", 1<<20)+`"}`)))
	wantText(t, w.decide(expression(`has(artifact.a)`), large, policy.CELError).Message, "CEL member size limit")
}

func BenchmarkDecide(b *testing.B) {
	w := newWorld(b)
	text := "version: 1\nrules:\n"
	for i := range 20 {
		text += fmt.Sprintf("- match: {tags: [team-%d]}\n  require:\n    cel: '%s'\n", i,
			`!entry.tags.exists(t, t == "beta") && !entry.identifier.endsWith("beta")`)
	}
	p := w.parse(text)
	in := w.input(w.acme.Sign(aic, testpub.Entry(id, "", card).Set("tags", `["weather", "team-7"]`)))
	b.ReportAllocs()
	for b.Loop() {
		if !p.Decide(in).Allow {
			b.Fatal("denied")
		}
	}
}
