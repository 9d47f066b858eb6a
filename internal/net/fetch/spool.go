package fetch

import (
	"bytes"
	"crypto/rand"
	"io"
	"os"
)

// spoolMemory is how much of a spool is held in memory. Most sources need no more.
const spoolMemory = 1 << 20

// A spool holds the pieces of many bodies in the order of their arrival. A large
// manifest is in memory twice already, so all but the first go to a temporary file.
type spool struct {
	// folder is where that file is made.
	folder string
	memory []byte
	file   *os.File
	size   int64
}

// A piece is a place in a spool.
type piece struct{ offset, length int64 }

// add stores p, and returns pieces with its place added.
func (s *spool) add(pieces []piece, p []byte) (_ []piece, err error) {
	if s.file == nil && len(s.memory)+len(p) > spoolMemory {
		if s.file, err = createUnnamed(s.folder); err != nil {
			return nil, err
		}
	}
	if s.file == nil {
		s.memory = append(s.memory, p...)
	} else {
		_, err = s.file.Write(p)
	}
	s.size += int64(len(p))
	return append(pieces, piece{s.size - int64(len(p)), int64(len(p))}), err
}

// createUnnamed returns a file of which nothing is left once the process ends, even by a kill.
func createUnnamed(folder string) (*os.File, error) {
	// Windows removes an open file only if a Root has opened it.
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	name := ".spool" + rand.Text()
	file, err := root.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_ = root.Remove(name) // a file that stays is only litter
	}
	return file, err
}

// reader returns the bytes of some pieces.
func (s *spool) reader(pieces []piece) io.Reader {
	inMemory := int64(len(s.memory))
	readers := make([]io.Reader, len(pieces))
	for i, p := range pieces {
		if p.offset+p.length <= inMemory {
			readers[i] = bytes.NewReader(s.memory[p.offset:][:p.length])
		} else {
			readers[i] = io.NewSectionReader(s.file, p.offset-inMemory, p.length)
		}
	}
	// MultiReader's own WriteTo would make a buffer for each body.
	return struct{ io.Reader }{io.MultiReader(readers...)}
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
