package index

import (
	"cmp"
	"context"
	"math"
	"slices"
)

// A Hit is an entry that matches a search.
type Hit struct {
	*Entry
	// Score is from 1 to 100, which the best match of the text has. It says nothing of trust.
	Score int
}

// All asks [Index.Search] for every match.
const All = -1

// Search returns the best n entries that share a word with text and pass the filter.
func (x *Index) Search(ctx context.Context, scope Scope, text string, filter Filter, n int) ([]Hit, error) {
	expression, err := matchExpression(text)
	if err != nil || expression == "" {
		return nil, err
	}
	rowLimit := n
	if len(filter) > 0 || scope != nil {
		rowLimit = All // there is no telling how many rows the filter will refuse
	}
	ranked, err := x.rank(ctx, expression, rowLimit)
	if err != nil {
		return nil, err
	}

	// A better match outside the scope must not show in the scores.
	best := slices.IndexFunc(ranked, func(m match) bool { return scope.has(x.entries[m.row]) })
	if best < 0 {
		return nil, nil
	}
	ranked = ranked[best:]

	var hits []Hit
	for _, m := range ranked {
		if len(hits) == n {
			break
		}
		entry := x.entries[m.row]
		if filter.Matches(entry) && scope.has(entry) {
			score := math.Ceil(100 * (m.score / ranked[0].score))
			hits = append(hits, Hit{entry, int(score)})
		}
	}
	return hits, nil
}

// A match is a row that FTS5 found. Scores are negative, and the lowest is the best.
type match struct {
	row   int
	score float64
}

// BM25 weighs a word of the name above one of the description, and that above
// one of the example queries, which are long and full of incidental words.
const (
	selectAll  = `SELECT rowid, bm25(entries, 1.0, 0.7, 0.35) AS score FROM entries WHERE entries MATCH ?`
	selectBest = selectAll + ` ORDER BY score, rowid LIMIT ?`
)

// rank returns the best n matches of an FTS5 expression, or All, with the best first.
func (x *Index) rank(ctx context.Context, expression string, n int) ([]match, error) {
	query, args := selectBest, []any{expression, n}
	if n == All {
		// SQLite takes nearly as long to sort every match as to score it, so they are sorted here.
		query, args = selectAll, []any{expression}
	}
	rows, err := x.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()

	var matches []match
	var m match
	for rows.Next() {
		if err := rows.Scan(&m.row, &m.score); err != nil {
			return nil, err
		}
		matches = append(matches, m)
	}
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(a.row, b.row))
	})
	return matches, rows.Err()
}

// Matching returns every entry that passes the filter and, unless text is
// empty, would be found by [Index.Search].
func (x *Index) Matching(ctx context.Context, scope Scope, text string, filter Filter) ([]*Entry, error) {
	var matched []*Entry
	if text == "" {
		matched = make([]*Entry, 0, len(x.entries))
		for _, e := range x.entries {
			if filter.Matches(e) && scope.has(e) {
				matched = append(matched, e)
			}
		}
		return matched, nil
	}
	hits, err := x.Search(ctx, scope, text, filter, All)
	for _, hit := range hits {
		matched = append(matched, hit.Entry)
	}
	return matched, err
}
