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

// A Scope reports whether an entry exists for whoever asks. nil is the whole index.
type Scope func(*Entry) bool

func (s Scope) has(e *Entry) bool { return s == nil || s(e) }

// Get returns the entry with exactly this identifier, or nil. Of several, it
// returns the first that [New] was given.
func (x *Index) Get(identifier string, scope Scope) *Entry {
	i, _ := slices.BinarySearchFunc(x.entries, identifier, func(e *Entry, identifier string) int {
		return cmp.Compare(e.Identifier, identifier)
	})
	for ; i < len(x.entries) && x.entries[i].Identifier == identifier; i++ {
		if scope.has(x.entries[i]) {
			return x.entries[i]
		}
	}
	return nil
}
