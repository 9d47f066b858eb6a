package fetch

import (
	"net/http"

	"golang.org/x/text/encoding/charmap"

	"github.com/ardsign/ardsign/internal/format/origin"
)

// archivedHeaders are those that bear on what is read.
var archivedHeaders = []string{"Content-Encoding", "Content-Type", "Link", "Location"}

// archiveHeader returns what an archive keeps of a header. A value may be any bytes, so it is read as Latin-1.
func archiveHeader(header http.Header) http.Header {
	kept := http.Header{}
	for _, name := range archivedHeaders {
		for _, value := range header.Values(name) {
			if name == "Location" {
				value = origin.Veil(value)
			}
			value, _ = charmap.ISO8859_1.NewDecoder().String(value) // every byte is a character
			kept.Add(name, value)
		}
	}
	return kept
}

// restoreHeader gives the values of a kept header their bytes again.
func restoreHeader(kept http.Header) http.Header {
	for _, values := range kept {
		for i, value := range values {
			values[i], _ = charmap.ISO8859_1.NewEncoder().String(value) // what no recorder wrote is left out
		}
	}
	return kept
}
