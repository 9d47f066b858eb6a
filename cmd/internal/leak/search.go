package leak

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

// A foundKey is the error that ends a search.
type foundKey struct {
	form string
	// place leads from the file to the key, outermost first.
	place []string
}

func (k *foundKey) Error() string {
	return strings.Join(append([]string{k.form}, k.place...), ", ")
}

// within adds an outer step to the place of a key, and returns any other error as it is.
func within(err error, format string, args ...any) error {
	if key, ok := errors.AsType[*foundKey](err); ok {
		key.place = append([]string{fmt.Sprintf(format, args...)}, key.place...)
	}
	return err
}

func checkForKeys(name string, file *io.SectionReader) error {
	s := search{unpackable: limit.Unpacked.Max}
	err := s.inStream(file, 0)
	if key, ok := errors.AsType[*foundKey](err); ok {
		return problem.BadInput.Errorf("%s holds a private key (%w), and is not published", name, key).
			WithHint("remove the key, or cut a sample short with ...; if it was ever deployed, replace it")
	}
	return err
}

// A search opens the archives and encodings of one file, and looks for keys in each.
// In its methods, depth counts the wrappings that are open.
type search struct {
	// unpackable is how many more bytes may be unpacked. Each wrapping counts, so a tar.gz counts twice.
	unpackable int64
}

// headSize covers the marks of every archive and media type.
const headSize = 512

func isZip(head []byte) bool  { return bytes.HasPrefix(head, []byte("PK\x03\x04")) }
func isGzip(head []byte) bool { return bytes.HasPrefix(head, []byte("\x1f\x8b\x08")) }

func isTar(head []byte) bool {
	return len(head) >= headSize && bytes.HasPrefix(head[257:], []byte("ustar")) && bytes.Contains(head, []byte{0})
}

// isMedia reports whether a file is a picture, a recording or a font.
func isMedia(head []byte) bool {
	if len(head) < headSize || !bytes.Contains(head, []byte{0}) {
		return false // text may start with the letters that mark a format, such as BM
	}
	kind, _, _ := strings.Cut(http.DetectContentType(head), "/")
	return kind != "text" && kind != "application" || bytes.HasPrefix(head[4:], []byte("ftyp"))
}

// inStream searches a file, or what was unpacked from one.
func (s *search) inStream(r io.Reader, depth int) error {
	if depth > limit.Wrappings.Max {
		return nil
	}
	var content bytes.Buffer
	if _, err := io.CopyN(&content, r, headSize); diskError(err) != nil {
		return err
	}

	head := content.Bytes()
	file, isFile := r.(*io.SectionReader)
	bound := limit.SearchedFile.Max
	switch {
	case isGzip(head):
		return s.inGzip(io.MultiReader(&content, r), depth+1)
	case isTar(head):
		return s.inTar(io.MultiReader(&content, r), depth+1)
	case isZip(head) && isFile:
		return s.inZip(file, depth+1)
	case isMedia(head):
		bound = limit.SearchedMedia.Max
	}

	if isFile {
		content.Grow(int(min(file.Size(), bound)))
	}
	if _, err := io.CopyN(&content, r, bound-headSize); diskError(err) != nil {
		return err
	}
	return s.inBytes(content.Bytes(), depth)
}

// diskError returns err if a file could not be read, and else nil: a damaged archive is searched as far as it goes.
func diskError(err error) error {
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return err
	}
	return nil
}

func asFile(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

func (s *search) inBytes(data []byte, depth int) error {
	switch {
	case depth > limit.Wrappings.Max:
		return nil
	case isZip(data), isGzip(data), isTar(data):
		return s.inStream(asFile(data), depth)
	}
	if form := binaryKey(data); form != "" {
		return &foundKey{form: form}
	}

	plain := unescape(data)
	onLine := func(err error, offset int) error {
		return within(err, "line %d", 1+bytes.Count(plain[:offset], []byte("\n")))
	}
	if form, offset := textKey(plain); form != "" {
		return onLine(&foundKey{form: form}, offset)
	}
	for offset, decoded := range encodedRuns(plain) {
		if err := s.inBytes(decoded, depth+1); err != nil {
			return onLine(within(err, "encoded"), offset)
		}
	}
	return nil
}

func (s *search) inGzip(r io.Reader, depth int) error {
	unpacked, err := gzip.NewReader(r)
	if err != nil {
		return diskError(err)
	}
	return within(s.inStream(unpacker{unpacked, s}, depth), "compressed")
}

func (s *search) inTar(r io.Reader, depth int) error {
	archive := tar.NewReader(r)
	for {
		member, err := archive.Next()
		if err != nil {
			return diskError(err)
		}
		if err := s.inMember(member.Name, archive, depth); err != nil {
			return err
		}
	}
}

func (s *search) inZip(file *io.SectionReader, depth int) error {
	archive, err := zip.NewReader(file, file.Size())
	if err != nil {
		return diskError(err)
	}
	for _, member := range archive.File {
		if err := s.inZipMember(member, depth); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) inZipMember(member *zip.File, depth int) error {
	unpacked, err := member.Open()
	if err != nil {
		return diskError(err)
	}
	defer unpacked.Close()
	return s.inMember(member.Name, unpacked, depth)
}

func (s *search) inMember(name string, r io.Reader, depth int) error {
	return within(s.inStream(unpacker{r, s}, depth), "member %s", text.Shorten(name, 200))
}

// An unpacker ends a stream once its search has unpacked all that it may.
type unpacker struct {
	from   io.Reader
	search *search
}

func (u unpacker) Read(p []byte) (int, error) {
	if u.search.unpackable <= 0 {
		return 0, io.EOF
	}
	n, err := u.from.Read(p)
	u.search.unpackable -= int64(n)
	return n, err
}
