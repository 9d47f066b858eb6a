// Package index searches, filters and counts the entries that a gate allowed.
//
// It sees two things of an entry: the members that a signature or an approval
// covers, and what was verified about its signer and attestations. The rest is
// passed on to whoever asks, and never decides what they are shown.
//
// Text is ranked by SQLite's FTS5, in memory. Filters and facets read the JSON.
package index

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	_ "modernc.org/sqlite" // the driver
)

// An Index is a fixed set of entries. It is safe for concurrent use.
type Index struct {
	// entries is in the order of identifiers. A row's id is its place here.
	entries []*Entry
	db      *sql.DB
	// writer stays open, since a database in memory ends with its last connection.
	writer *sql.Conn
	// users counts those who got this Index from a [Live].
	users sync.WaitGroup
}

// databases numbers the databases of this process, whose names must differ.
var databases atomic.Uint64

// New indexes entries. The caller must close the Index, whose memory the
// garbage collector does not see.
func New(ctx context.Context, entries []*Entry) (*Index, error) {
	// Under the memdb file system, connections that use one name share a database.
	db, err := sql.Open("sqlite", fmt.Sprintf("file:/index%d?vfs=memdb", databases.Add(1)))
	if err != nil {
		return nil, err
	}
	connections := 1 + min(runtime.GOMAXPROCS(0), maxReaders)
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	writer, err := db.Conn(ctx)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}

	// A fixed order makes every replica break ties alike.
	x := &Index{entries: slices.Clone(entries), db: db, writer: writer}
	slices.SortStableFunc(x.entries, func(a, b *Entry) int { return cmp.Compare(a.Identifier, b.Identifier) })
	if err := x.fill(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("building the search index: %w", err), x.Close())
	}
	return x, nil
}

// maxReaders bounds the searches that run at once. Each has a cache of pages.
const maxReaders = 8

// The table keeps no copy of the text.
const createTable = `CREATE VIRTUAL TABLE entries
	USING fts5(name, description, examples, content='', tokenize='porter unicode61 remove_diacritics 2')`

func (x *Index) fill(ctx context.Context) error {
	tx, err := x.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it does nothing after Commit
	if _, err := tx.ExecContext(ctx, createTable); err != nil {
		return err
	}
	insert, err := tx.PrepareContext(ctx, `INSERT INTO entries(rowid, name, description, examples) VALUES(?, ?, ?, ?)`)
	if err != nil {
		return err
	}
	defer insert.Close()
	for row, e := range x.entries {
		// With a context, the driver would start a goroutine for each row.
		name, description, examples := e.text()
		if _, err := insert.Exec(row, name, description, examples); err != nil {
			return err
		}
	}
	// One segment is faster to read than the several that inserting leaves.
	if _, err := tx.ExecContext(ctx, `INSERT INTO entries(entries) VALUES('optimize')`); err != nil {
		return err
	}
	return tx.Commit()
}

// Close frees the Index.
func (x *Index) Close() error { return errors.Join(x.writer.Close(), x.db.Close()) }

// Entries returns every entry, in the order of identifiers. Do not change the slice.
func (x *Index) Entries() []*Entry { return x.entries }

// Get returns the entry with exactly this identifier, or nil. Of several, it
// returns the first that [New] was given.
func (x *Index) Get(identifier string) *Entry {
	i, found := slices.BinarySearchFunc(x.entries, identifier, func(e *Entry, identifier string) int {
		return cmp.Compare(e.Identifier, identifier)
	})
	if !found {
		return nil
	}
	return x.entries[i]
}

// A Hit is an entry that matches a search.
type Hit struct {
	*Entry
	// Score is from 1 to 100, which the best match of the text has. It says nothing of trust.
	Score int
}

// All asks [Index.Search] for every match.
const All = -1

// BM25 weighs a word of the name above one of the description, and that above
// one of the example queries, which are long and full of incidental words.
const selectRanked = `SELECT rowid, bm25(entries, 1.0, 0.7, 0.35) AS score FROM entries
	WHERE entries MATCH ? ORDER BY score, rowid LIMIT ?`

// Search returns the best n entries that share a word with text and pass the filter.
func (x *Index) Search(ctx context.Context, text string, filter Filter, n int) ([]Hit, error) {
	match, err := matchExpression(text)
	if err != nil || match == "" {
		return nil, err
	}
	rowLimit := n
	if len(filter) > 0 {
		rowLimit = All // there is no telling how many rows the filter will refuse
	}
	rows, err := x.db.QueryContext(ctx, selectRanked, match, rowLimit)
	if err != nil {
		return nil, err
	}
	defer rows.Close()

	var hits []Hit
	var best float64
	for len(hits) != n && rows.Next() {
		var row int
		var score float64
		if err := rows.Scan(&row, &score); err != nil {
			return nil, err
		}
		// Scores are negative, and the best comes first.
		best = min(best, score)
		if filter.Matches(x.entries[row]) {
			hits = append(hits, Hit{x.entries[row], int(math.Ceil(100 * (score / best)))})
		}
	}
	return hits, rows.Err()
}

// Matching returns every entry that passes the filter and, unless text is
// empty, would be found by [Index.Search].
func (x *Index) Matching(ctx context.Context, text string, filter Filter) ([]*Entry, error) {
	var matched []*Entry
	if text == "" {
		matched = make([]*Entry, 0, len(x.entries))
		for _, e := range x.entries {
			if filter.Matches(e) {
				matched = append(matched, e)
			}
		}
		return matched, nil
	}
	hits, err := x.Search(ctx, text, filter, All)
	for _, hit := range hits {
		matched = append(matched, hit.Entry)
	}
	return matched, err
}
