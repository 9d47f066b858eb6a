package watch_test

import (
	"context"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestAVersionThatCannotBeCheckedKeepsItsEndpoint(t *testing.T) {
	for _, c := range []struct{ url, page, want string }{
		{toolsURL, "", "503 artifact_unavailable"},
		{toolsURL, `{"tools":[]}`, "403 attestation_mismatch"},
		{cardURL(weather, "2"), down, "503 artifact_unavailable"},
		{cardURL(weather, "2"), "{}", "403 artifact_mismatch"},
	} {
		for _, isRunning := range []bool{false, true} {
			inBubble(t, func(w *web) {
				w.publish(w.sharing("1"), w.sharing("2", w.tools(oneTool)))
				if isRunning {
					w.start(only(weather))
				}
				w.put(c.url, c.page)
				if !isRunning {
					w.start(only(weather))
				}
				for range 2 {
					if allowance := w.Verdict(weather).MCP(); allowance.Refusal == nil && allowance.Filter == nil {
						w.t.Errorf("%s serves %q, and the tools are free", c.url, c.page)
					}
					w.pass(oneRefresh + grace)
				}
				w.want(weather, c.want)
			})
		}
	}
}

func TestACommitThatCannotBeCheckedKeepsItsEndpoint(t *testing.T) {
	inBubble(t, func(w *web) {
		dated := func(version, updatedAt string, attestations ...value) value {
			entry := w.sharing(version).Without("trustManifest", "trustManifests").SetText("updatedAt", updatedAt)
			return w.signer.Sign(catalog.AICatalog, entry, attestations...)
		}
		w.publish(dated("9f31c07", "2026-01-05T00:00:00Z"), dated("2b8e4d1", "2026-11-20T00:00:00Z", w.tools(oneTool)))
		w.put(cardURL(weather, "2b8e4d1"), down)
		w.start(only(weather))
		w.want(weather, "503 artifact_unavailable")
	})
}

func TestAVersionInAManifestThatIsDownKeepsItsEndpoint(t *testing.T) {
	inBubble(t, func(w *web) {
		w.publish(w.sharing("1"), w.nested(w.sharing("2", w.tools(oneTool))))
		w.start(watch.Options{})
		w.put(nestedURL, down)
		w.pass(2 * (oneRefresh + grace))
		w.want(weather, "503 manifest_unavailable")
	})
}

func TestAnOlderVersionServesWhereItLosesNoPin(t *testing.T) {
	for name, publish := range map[string]func(*web){
		"it has pins too": func(w *web) {
			w.put(toolsURL+".1", oneTool)
			w.publish(w.sharing("1", testpub.Attestation("MCP-Tools", toolsURL+".1", oneTool)), w.sharing("2", w.tools(oneTool)))
		},
		"it has its own server": func(w *web) { w.publish(w.entry(weather, "1"), w.entry(weather, "2", w.tools(oneTool))) },
		"the newer is withdrawn": func(w *web) {
			list := value(`{"io.github.ardsign.withdrawn":[{"identifier":"` + weather + `","version":"2"}]}`)
			w.release(testpub.Manifest(w.sharing("1"), w.sharing("2", w.tools(oneTool))).Set("extensions", list))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *web) {
				publish(w)
				w.put(toolsURL, "")
				w.start(only(weather))
				w.want(weather, "1")
			})
		})
	}
}

func TestAStreamEndsWithItsRelease(t *testing.T) {
	for name, c := range map[string]struct {
		to               func(*web)
		endsA2A, endsMCP bool
	}{
		"signed again": {to: func(w *web) { w.publish(w.sharing("1")) }},
		"upgraded":     {to: func(w *web) { w.publish(w.sharing("2")) }, endsA2A: true},
		"withdrawn later": {to: func(w *web) {
			w.publish(w.sharing("1"), w.sharing("2"))
			w.pass(oneRefresh)
			w.withdraw(weather, w.sharing("2"))
		}, endsA2A: true, endsMCP: true},
		"withdrawn": {to: func(w *web) { w.withdraw(weather, w.sharing("2")) }, endsA2A: true, endsMCP: true},
		"fallen back": {to: func(w *web) {
			w.publish(w.sharing("0"), w.sharing("1"))
			w.pass(oneRefresh)
			w.publish(w.sharing("0"))
		}, endsA2A: true, endsMCP: true},
	} {
		inBubble(t, func(w *web) {
			w.publish(w.sharing("1"))
			w.start(watch.Options{})
			before := w.Verdict(weather).MCP()
			held, cancel := w.Hold(w.t.Context(), watch.ReleaseOf(w.Verdict(weather).Entry))
			defer cancel()
			c.to(w)
			w.pass(oneRefresh)
			w.want(weather, "1")
			if ended := w.Verdict(weather).MCP().Lineage != before.Lineage; ended != c.endsMCP || (held.Err() != nil) != c.endsA2A {
				w.t.Errorf("%s: MCP's streams end: %v, and A2A's with %v", name, ended, context.Cause(held))
			}
		})
	}
}

func TestAVersionInASpoiledManifestKeepsItsEndpoint(t *testing.T) {
	const reportURL = "https://acme.example/report"
	for url, want := range map[string]string{nestedURL: "403 artifact_mismatch", reportURL: "403 attestation_mismatch"} {
		inBubble(t, func(w *web) {
			link := w.nested(w.sharing("2", w.tools(oneTool)))
			link = link.SetText("digest", string(catalog.Sum([]byte(w.get(nestedURL)))))
			w.put(reportURL, "good")
			w.publish(w.sharing("1"), w.signer.Sign(catalog.AICatalog, link, testpub.Attestation("Review", reportURL, "good")))
			w.start(watch.Options{})
			w.put(url, string(testpub.Manifest()))
			w.pass(oneRefresh)
			w.want(weather, want)
		})
	}
}

func TestAVersionAtAnotherSourceKeepsItsEndpoint(t *testing.T) {
	inBubble(t, func(w *web) {
		w.put(home, "")
		w.put(mirror, string(testpub.Manifest(w.sharing("1"))))
		w.put(partnerRoot, string(testpub.Manifest(w.sharing("2", w.tools(oneTool)))))
		w.put(toolsURL, `{"tools":[]}`)
		w.startAt(only(weather), mirror, partner)
		w.want(weather, "403 attestation_mismatch")
	})
}

func TestOnlyAVersionOnOfferKeepsAnEndpoint(t *testing.T) {
	forged := func(w *web) value {
		entry := testpub.Entry(weather, "", "{}").SetText("version", "9")
		return testpub.NewSigner(w.t, "acme.example").Sign(catalog.AICatalog, entry, w.tools(oneTool))
	}
	for name, listed := range map[string]func(*web) value{
		"forged beside a link": func(w *web) value { return testpub.Manifest(linkTo(home), forged(w)) },
		"forged beside a copy": func(w *web) value { return testpub.Manifest(w.entry(weather, "1"), forged(w)) },
		"dropped": func(w *web) value {
			dropped := w.sharing("2", w.tools(oneTool))
			w.put(cardURL(weather, "2"), "{}")
			return testpub.Manifest(w.entry(weather, "1"), dropped)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *web) {
				w.put(partnerRoot, string(listed(w)))
				w.startAt(only(weather), partner)
				w.want(weather, "1")
			})
		})
	}
}

func TestADigestIsAPin(t *testing.T) {
	inBubble(t, func(w *web) {
		live := testpub.Entry(weather, endpoint(weather, "1"), "").Without("digest").SetText("version", "1")
		w.publish(w.signer.Sign(catalog.ARD, live), w.sharing("2"))
		w.put(cardURL(weather, "2"), "")
		opts := watch.Options{Gate: w.gate(allowAll)}
		opts.Gate.Verify.AllowUnpinned = true
		w.start(opts)
		w.want(weather, "503 artifact_unavailable")
	})
}
