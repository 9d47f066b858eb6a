package index_test

import (
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/index"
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
