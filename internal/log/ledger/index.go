package ledger

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/ardsign/ardsign/tlog"
)

const (
	keySize    = 16
	recordSize = 2 * keySize
	// scanRecords are read at a time.
	scanRecords = 4096
)

// A record stands for one leaf: a hash of its kind, host and url, which name
// the history that it is part of, and then a hash of its manifest's digest.
type record [recordSize]byte

func recordOf(leaf tlog.Leaf) (r record) {
	history := sha256.Sum256([]byte(string(leaf.Kind) + " " + leaf.Host + " " + leaf.URL))
	manifest := sha256.Sum256([]byte(leaf.Manifest))
	copy(r[:keySize], history[:])
	copy(r[keySize:], manifest[:])
	return r
}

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

// scan calls visit with each record in [from, to), until it returns false.
func (x index) scan(from, to uint64, visit func(at uint64, r []byte) bool) error {
	if from >= to {
		return nil
	}
	buf := make([]byte, min(to-from, scanRecords)*recordSize)
	for from < to {
		chunk := buf[:min(to-from, scanRecords)*recordSize]
		_, err := x.file.ReadAt(chunk, int64(from)*recordSize)
		if errors.Is(err, io.EOF) {
			return errStaleIndex
		}
		if err != nil {
			return err
		}
		for r := range slices.Chunk(chunk, recordSize) {
			if !visit(from, r) {
				return nil
			}
			from++
		}
	}
	return nil
}

// find brings m, a match among the records before from, up to those before to.
func (x index) find(want record, m match, from, to uint64) (match, error) {
	err := x.scan(from, to, func(at uint64, r []byte) bool {
		if [keySize]byte(r) == [keySize]byte(want[:]) {
			m.newest = at
			if bytes.Equal(r, want[:]) {
				m.same = at
			}
		}
		return true
	})
	return m, err
}

// firstHole returns the position in [from, to) of the first record that a
// power cut left as zeros, or to.
func (x index) firstHole(from, to uint64) (uint64, error) {
	hole := to
	err := x.scan(from, to, func(at uint64, r []byte) bool {
		if record(r) == (record{}) {
			hole = at
		}
		return hole == to
	})
	return hole, err
}

func (x index) at(position uint64) (r record, err error) {
	_, err = x.file.ReadAt(r[:], int64(position)*recordSize)
	return r, err
}

func (x index) write(position uint64, records []byte) error {
	_, err := x.file.WriteAt(records, int64(position)*recordSize)
	return err
}

func (x index) truncate(count uint64) error { return x.file.Truncate(int64(count) * recordSize) }
