package skill

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

const sample = "---\nname: pdf\ndescription: Fills forms\nmetadata: {version: 1.0.0}\n---\nSee [forms](forms.md).\n"

func FuzzRead(f *testing.F) {
	zipped, err := members{"pdf/" + File: {data: []byte(sample)}}.zip()
	var tarred bytes.Buffer
	w := tar.NewWriter(&tarred)
	err = errors.Join(err, w.WriteHeader(&tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: File}))
	err = errors.Join(err, w.WriteHeader(&tar.Header{Name: File, Size: int64(len(sample))}))
	_, writeErr := w.Write([]byte(sample))
	testpub.WantError(f, errors.Join(err, writeErr, w.Close()), "")
	f.Add([]byte(sample), File, false)
	f.Add(zipped, "pdf.zip", false)
	f.Add(tarred.Bytes(), "pdf.tgz", true)

	f.Fuzz(func(t *testing.T, data []byte, fileName string, isGzipped bool) {
		if isGzipped { // here, since hardly any change to compressed bytes would unpack
			var packed bytes.Buffer
			w, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
			_, err := w.Write(data)
			testpub.WantError(t, errors.Join(err, w.Close()), "")
			data = packed.Bytes()
		}
		s, err := Read(data, fileName)
		if s == nil || err != nil {
			return
		}
		if s.Name == "" || s.Description == "" {
			t.Errorf("a skill has the name %q and the description %q", s.Name, s.Description)
		}
		if s.MediaType == TextType {
			return
		}
		err = findArchive(data).walk(data, func(name string, _ fs.FileMode, _ io.Reader) error {
			if !filepath.IsLocal(name) && memberPath(name) == name {
				t.Errorf("%q leads out of the archive", name)
			}
			return nil
		})
		testpub.WantError(t, err, "")
	})
}
