package watch_test

import (
	"context"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestAnAllowedEntryThatMCPCannotReach(t *testing.T) {
	for want, entry := range map[string]jsondoc.Value{
		"it is no MCP server, but of type text/markdown": testpub.Entry(weather, "", "{}").SetText("type", "text/markdown"),
		"the card names no endpoint":                     testpub.Entry(weather, "", `{"remotes":[]}`),
	} {
		inBubble(t, func(w *web) {
			w.publish(w.signer.Sign(catalog.AICatalog, entry))
			w.start(watch.Options{})
			got := w.Verdict(weather).MCP().Refusal
			if got == nil || got.Reason != watch.ReasonNoEndpoint || !strings.Contains(got.Message, want) {
				w.t.Errorf("got %v, want %q", got, want)
			}
		})
	}
}

func TestAnEntryIsNotCalledUnpublishedWhileItsSourceIsDown(t *testing.T) {
	inBubble(t, func(w *web) {
		w.put(home, down)
		w.start(only(weather))
		w.pass(oneRefresh)
		w.want(weather, "503 manifest_unavailable")
	})
}

func TestADecisionThatTakesTooLongIsGivenUp(t *testing.T) {
	inBubble(t, func(w *web) {
		hang := func(ctx context.Context) (*catalog.Manifest, error) {
			<-ctx.Done()
			return nil, context.Cause(ctx)
		}
		w.put(home, down)
		opts := only(weather)
		opts.Sources = []gate.Source{{Name: "slow.json", Manifest: testpub.Parse(w.t, testpub.Manifest()), Reload: hang}}
		w.start(opts)
		w.pass(grace)
		if got := w.Verdict(weather).Refusal; got == nil || !strings.Contains(got.Message, "no decision within") {
			w.t.Errorf("got %v", got)
		}
	})
}
