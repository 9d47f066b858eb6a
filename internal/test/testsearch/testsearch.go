// Package testsearch reads a labelled sample of tools and queries, and has the
// plain FTS5 search that ardgate's is measured against.
package testsearch

import (
	"database/sql"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	_ "modernc.org/sqlite" // the driver

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// A Query is a need, and the name of the tool that meets it.
type Query struct{ Tool, Text string }

// Load returns the sample. Each tool has displayName, description and representativeQueries.
func Load(tb testing.TB) (tools []jsondoc.Value, queries []Query) {
	folder := testpub.Shared(tb, "search")
	data, err := os.ReadFile(filepath.Join(folder, "tools.json"))
	check(tb, err)
	doc, err := jsondoc.Parse(data)
	check(tb, err)
	for tool := range doc.Root.Elements() {
		tools = append(tools, tool.Set("displayName", tool.Get("name")).Without("name").Compact())
	}
	data, err = os.ReadFile(filepath.Join(folder, "queries.tsv"))
	check(tb, err)
	for line := range strings.Lines(string(data)) {
		tool, text, _ := strings.Cut(strings.TrimSpace(line), "\t")
		queries = append(queries, Query{tool, text})
	}
	if len(tools) == 0 || len(queries) == 0 {
		tb.Fatalf("%s is empty", folder)
	}
	return tools, queries
}

// Grow returns n tools, which repeat the sample under new names.
func Grow(tools []jsondoc.Value, n int) []jsondoc.Value {
	grown := make([]jsondoc.Value, n)
	for i := range grown {
		tool := tools[i%len(tools)]
		grown[i] = tool.SetText("displayName", fmt.Sprint(tool.Get("displayName").Text(), " ", i))
	}
	return grown
}

// NDCG returns the mean nDCG@10 of a search, which returns the names of tools.
func NDCG(queries []Query, search func(text string) []string) float64 {
	var sum float64
	for _, q := range queries {
		rank := slices.Index(search(q.Text), q.Tool)
		if rank >= 0 && rank < 10 {
			sum += 1 / math.Log2(float64(rank+2))
		}
	}
	return sum / float64(len(queries))
}

var (
	word      = regexp.MustCompile(`[\pL\pN]+`)
	stopWords = strings.Fields(`a about an and any are as at be by can could do does for from has have how i if in is it
		its m me my of on or please s some that the their there this to was we what when where which who will with would
		you your`)
)

// Plain returns a bare FTS5 search: Porter stems, a stop list, each word quoted, and the first ten names.
func Plain(tb testing.TB, tools []jsondoc.Value) func(text string) []string {
	db, err := sql.Open("sqlite", ":memory:")
	check(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(1)
	_, err = db.Exec(`CREATE VIRTUAL TABLE t USING fts5(name, description, examples, tokenize='porter unicode61'); BEGIN`)
	check(tb, err)
	for _, tool := range tools {
		examples := strings.Join(tool.Get("representativeQueries").Texts(), " ")
		name, description := tool.Get("displayName").Text(), tool.Get("description").Text()
		_, err = db.Exec(`INSERT INTO t VALUES(?, ?, ?)`, name, description, examples)
		check(tb, err)
	}
	_, err = db.Exec(`COMMIT`)
	check(tb, err)

	return func(text string) (names []string) {
		words := word.FindAllString(strings.ToLower(text), -1)
		words = slices.DeleteFunc(words, func(w string) bool { return slices.Contains(stopWords, w) })
		slices.Sort(words)
		match := `"` + strings.Join(slices.Compact(words), `" OR "`) + `"`
		rows, err := db.Query(`SELECT name FROM t WHERE t MATCH ? ORDER BY rank LIMIT 10`, match)
		check(tb, err)
		defer rows.Close()
		for rows.Next() {
			var name string
			check(tb, rows.Scan(&name))
			names = append(names, name)
		}
		check(tb, rows.Err())
		return names
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
