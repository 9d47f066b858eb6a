package fetch

import (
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
		if s.file, err = os.CreateTemp(s.folder, ".spool"); err != nil {
			return nil, err
		}
		_ = os.Remove(s.file.Name()) // so that a kill leaves nothing; Windows refuses until it is closed
	}
	if s.file == nil {
		s.memory = append(s.memory, p...)
	} else {
		_, err = s.file.Write(p)
	}
	s.size += int64(len(p))
	return append(pieces, piece{s.size - int64(len(p)), int64(len(p))}), err
}

func (s *spool) copyTo(w io.Writer, pieces []piece, buffer []byte) (err error) {
	inMemory := int64(len(s.memory))
	for _, p := range pieces {
		if p.offset+p.length <= inMemory {
			_, err = w.Write(s.memory[p.offset:][:p.length])
		} else {
			_, err = io.CopyBuffer(w, io.NewSectionReader(s.file, p.offset-inMemory, p.length), buffer)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
