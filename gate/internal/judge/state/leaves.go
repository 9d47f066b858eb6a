package state

import (
	"bytes"
	"os"
	"path/filepath"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A LeafFile is the path of a copy of a log's first leaves, one to a line. Its reader must prove
// them against the log's checkpoint, so a file that is lost, damaged or not written only costs requests.
// The zero value holds nothing.
type LeafFile string

// LeafFile returns the file for the log that has an origin, such as "acme.example/ard-log".
func (st *State) LeafFile(logOrigin string) LeafFile {
	if st.path == "" {
		return ""
	}
	name := leafFilePrefix(origin.SiteOf("https://"+logOrigin)) + text.Hash(logOrigin) + ".jsonl"
	return LeafFile(filepath.Join(evidenceFolder(st.path), name))
}

func leafFilePrefix(site string) string { return "log-" + text.Hash(site) + "-" }

// Read returns the file's first leaves, and no more than most.
func (f LeafFile) Read(most uint64) (leaves [][]byte) {
	if f == "" {
		return nil
	}
	data, _ := limit.LogLeaves.ReadFile(string(f))
	for line := range bytes.Lines(data) {
		if uint64(len(leaves)) == most {
			break
		}
		leaves = append(leaves, bytes.TrimSuffix(line, []byte("\n")))
	}
	return leaves
}

// Write replaces the file with lines, each of which is a leaf.
func (f LeafFile) Write(lines []byte) {
	if f == "" {
		return
	}
	_ = os.Mkdir(filepath.Dir(string(f)), 0o700)
	_ = atomicfile.Write(string(f), lines)
}
