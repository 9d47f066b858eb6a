package skill

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// A member is a file of a skill. The data of a link is its target.
type member struct {
	mode fs.FileMode
	data []byte
}

// members are the files of a skill, by slash-separated path.
type members map[string]member

func (m members) names() []string { return slices.Sorted(maps.Keys(m)) }

// zip packs m. Nothing is compressed or dated, so the same files give the same bytes anywhere.
func (m members) zip() ([]byte, error) {
	var packed bytes.Buffer
	writer := zip.NewWriter(&packed)
	for _, name := range m.names() {
		header := &zip.FileHeader{Name: name, Modified: time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)}
		header.SetMode(0o644)
		if m[name].mode&0o100 != 0 {
			header.SetMode(0o755)
		}
		w, err := writer.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := w.Write(m[name].data); err != nil {
			return nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	return packed.Bytes(), limit.Artifact.Check(int64(packed.Len()))
}

// A visitor is given each file of an archive in turn.
type visitor func(name string, mode fs.FileMode, content io.Reader) error

func walkZip(data []byte, visit visitor) error {
	reader, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	for _, file := range reader.File {
		content, err := file.Open()
		if err != nil {
			return err
		}
		err = visit(file.Name, file.Mode(), content)
		if err := errors.Join(err, content.Close()); err != nil {
			return err
		}
	}
	return nil
}

func walkTarGzip(data []byte, visit visitor) error {
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	reader := tar.NewReader(io.LimitReader(unzipped, limit.Artifact.Max))
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		mode, content := header.FileInfo().Mode(), io.Reader(reader)
		if header.Linkname != "" {
			mode, content = fs.ModeSymlink, strings.NewReader(header.Linkname)
		}
		if err := visit(header.Name, mode, content); err != nil {
			return err
		}
	}
}

// An archive is a zip or a tar.gz with a SKILL.md at its top, or in a folder there.
type archive struct {
	mediaType string
	data      []byte
	walk      func([]byte, visitor) error
	// main is the path of its SKILL.md.
	main string
}

// findArchive returns nil if data is no archive of a skill.
func findArchive(data []byte) *archive {
	a := &archive{mediaType: ZipType, data: data, walk: walkZip}
	if bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		a.mediaType, a.walk = GzipType, walkTarGzip
	}
	// What cannot be walked as far as a SKILL.md is some other file.
	_ = a.walk(data, func(name string, _ fs.FileMode, _ io.Reader) error {
		name = memberPath(name)
		isNested := path.Base(name) == File && strings.Count(name, "/") == 1
		if name == File || isNested && a.main == "" {
			a.main = name
		}
		return nil
	})
	if a.main == "" {
		return nil
	}
	return a
}

// memberPath spells a path in an archive in one way. Some tools on Windows write backslashes.
func memberPath(name string) string { return path.Clean(strings.ReplaceAll(name, `\`, "/")) }

// unpack returns the archive's files. It refuses a path or a link that leads out of it, as clients must.
func (a *archive) unpack() (members, error) {
	files := members{}
	var size int64
	err := a.walk(a.data, func(name string, mode fs.FileMode, content io.Reader) error {
		data, err := limit.Artifact.ReadAll(content)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		name = memberPath(name)
		target := memberPath(string(data[:min(len(data), 4096)]))
		isLinkOut := mode&fs.ModeSymlink != 0 && (path.IsAbs(target) || !fs.ValidPath(path.Join(path.Dir(name), target)))
		if !fs.ValidPath(name) || isLinkOut {
			return problem.BadInput.Errorf("%s leads out of the archive, so clients refuse all of it", name).
				WithHint("give add the skill's folder, and it makes the archive")
		}
		files[name] = member{mode, data}
		size += int64(len(data))
		return limit.Artifact.Check(size)
	})
	if err != nil && problem.HintOf(err) == "" {
		return nil, problem.BadInput.Errorf("the archive cannot be unpacked: %w", err)
	}
	return files, err
}
