package ledger

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"io"
	"os"

	"github.com/ardsign/ardsign/internal/log/series"
	"github.com/ardsign/ardsign/tlog"
)

const (
	keySize    = 16
	recordSize = 2 * keySize
	// scanRecords are read at a time.
	scanRecords = 4096
)

// A record stands for one leaf: a hash of its kind, host and series, which name
// the history that it is part of, and then a hash of its manifest's digest.
type record [recordSize]byte

func recordOf(leaf tlog.Leaf) (r record) {
	history := sha256.Sum256([]byte(string(leaf.Kind) + " " + leaf.Host + " " + series.Of(leaf.Host, leaf.URL)))
	manifest := sha256.Sum256([]byte(leaf.Manifest))
	copy(r[:keySize], history[:])
	copy(r[keySize:], manifest[:])
	return r
}

// A historyKey is the first half of a record.
type historyKey [keySize]byte

func (r record) history() historyKey { return historyKey(r[:]) }

// An index is a file with one record for each leaf, in order. It is only a
// cache: it is never synced, and what it says is confirmed from the leaves.
type index struct{ file *os.File }

// errStaleIndex says that the index is not that of this log.
var errStaleIndex = errors.New("the index disagrees with the log")

// none is the position of a leaf that there is not.
const none = ^uint64(0)

// A match holds the positions of the last leaves that are like one sought.
type match struct {
	// same has its history and its manifest, and newest its history.
	same, newest uint64
}

var noMatch = match{none, none}

// count returns the number of whole records.
func (x index) count() (uint64, error) {
	info, err := x.file.Stat()
	if err != nil {
		return 0, err
	}
	return uint64(info.Size()) / recordSize, nil
}

// eachLike calls found with each record in [from, to) that has the history of want.
func (x index) eachLike(want record, from, to uint64, found func(at uint64, r record)) error {
	if from >= to {
		return nil
	}
	history := want.history()
	buf := make([]byte, min(to-from, scanRecords)*recordSize)
	for ; from < to; from += scanRecords {
		records := buf[:min(to-from, scanRecords)*recordSize]
		_, err := x.file.ReadAt(records, int64(from)*recordSize)
		if errors.Is(err, io.EOF) {
			return errStaleIndex
		}
		if err != nil {
			return err
		}
		for offset := 0; offset < len(records); offset += recordSize {
			if historyKey(records[offset:]) == history {
				found(from+uint64(offset/recordSize), record(records[offset:]))
			}
		}
	}
	return nil
}

// find brings m, a match among the records before from, up to those before to.
func (x index) find(want record, m match, from, to uint64) (match, error) {
	err := x.eachLike(want, from, to, func(at uint64, r record) {
		m.newest = at
		if r == want {
			m.same = at
		}
	})
	return m, err
}

// firstHole returns the position in [from, to) of the first record that a
// power cut left as zeros, or to.
func (x index) firstHole(from, to uint64) (uint64, error) {
	hole := to
	err := x.eachLike(record{}, from, to, func(at uint64, _ record) { hole = min(hole, at) })
	return hole, err
}

func (x index) at(position uint64) (r record, err error) {
	_, err = x.file.ReadAt(r[:], int64(position)*recordSize)
	return r, err
}

// writer takes the records from a position on.
func (x index) writer(position uint64) *bufio.Writer {
	return bufio.NewWriter(io.NewOffsetWriter(x.file, int64(position)*recordSize))
}

func (x index) truncate(count uint64) error { return x.file.Truncate(int64(count) * recordSize) }
