package index_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/internal/test/testsearch"
)

// ranking returns nDCG@10 of the index, and of plain FTS5.
func ranking(tb testing.TB) (ours, plain float64) {
	tools, queries := testsearch.Load(tb)
	var entries []*index.Entry
	for _, tool := range tools {
		entries = append(entries, entry(tool.Get("displayName").Text(), tool))
	}
	x := build(tb, entries...)
	ours = testsearch.NDCG(queries, func(text string) []string { return strings.Fields(search(tb, x, text, nil, 10)) })
	return ours, testsearch.NDCG(queries, testsearch.Plain(tb, tools))
}

func TestRankingIsNoWorseThanPlainFTS5(t *testing.T) {
	ours, plain := ranking(t)
	if ours < 0.62 || ours < plain {
		t.Errorf("nDCG@10 is %.3f, and that of plain FTS5 %.3f", ours, plain)
	}
}

func BenchmarkRanking(b *testing.B) {
	var ours, plain float64
	for b.Loop() {
		ours, plain = ranking(b)
	}
	b.ReportMetric(ours, "nDCG@10")
	b.ReportMetric(plain, "plain-nDCG@10")
}

// BenchmarkFilter searches 15,000 entries for ten, under filters that pass fewer and fewer.
func BenchmarkFilter(b *testing.B) {
	tools, queries := testsearch.Load(b)
	var entries []*index.Entry
	for i, tool := range testsearch.Grow(tools, 15_000) {
		entries = append(entries, entry(fmt.Sprint(i), tool.SetText("team", fmt.Sprint(i%1000))))
	}
	x := build(b, entries...)
	for _, teams := range []int{1000, 500, 50, 1, 0} {
		var names []string
		for team := range teams {
			names = append(names, fmt.Sprint(team))
		}
		filter := index.Filter{index.OneOf(index.Context(nil).Path("team"), names)}
		b.Run(fmt.Sprintf("%d of 1000 pass", teams), func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				search(b, x, queries[i%len(queries)].Text, filter, 10)
			}
		})
	}
	b.Run("no filter", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			search(b, x, queries[i%len(queries)].Text, nil, 10)
		}
	})
}
