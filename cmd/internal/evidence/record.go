package evidence

import (
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A Recorder gathers the evidence of one run. Its caller fills in the Run.
type Recorder struct {
	Run
	// IsSaved says that the file has been written.
	IsSaved bool

	path    string
	answers *fetch.Archive
	// read holds the files that were read by their paths, and members those that the Run names.
	read, members map[string][]byte
	// secrets are the credentials in the queries of the sources.
	secrets []string
}

// NewRecorder returns a Recorder for the file at path, which may only take the place of other evidence.
func NewRecorder(path string) (*Recorder, error) {
	if err := checkReplaceable(path); err != nil {
		return nil, err
	}
	answers := fetch.NewWholeArchive(filepath.Dir(path))
	return &Recorder{path: path, answers: answers, read: map[string][]byte{}, members: map[string][]byte{}}, nil
}

// checkReplaceable keeps a slip of the flag from destroying a policy or a lock.
func checkReplaceable(path string) error {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return nil
	}
	if err == nil && info.Mode().IsRegular() && hasSeal(path, info.Size()) {
		return nil
	}
	return problem.BadInput.Errorf("%s exists and is no evidence, so it is not overwritten", path).
		WithHint("name another file, such as evidence.zip")
}

func hasSeal(path string, size int64) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	_, err = readSeal(f, size)
	return err == nil
}

// Close frees what r holds.
func (r *Recorder) Close() { r.answers.Close() }

// Begin returns the context of the run.
func (r *Recorder) Begin(ctx context.Context) context.Context { return r.answers.Recording(ctx) }

// ReadFile reads a file that a flag names, and holds it for [Recorder.Include].
func (r *Recorder) ReadFile(bound limit.Size, path string) ([]byte, error) {
	data, err := bound.ReadFile(path)
	if err == nil {
		r.Hold(path, data)
	}
	return data, err
}

// Hold takes data for what the value of a flag stands for.
func (r *Recorder) Hold(value string, data []byte) { r.read[value] = data }

// Include adds the file that was read from path, and returns its member. Any other value is returned as it is.
func (r *Recorder) Include(name, path string) string {
	data, wasRead := r.read[path]
	if !wasRead {
		return path
	}
	r.members[filesPrefix+name] = data
	return filesPrefix + name
}

// AddSource adds a source, with its manifest if that was read from a file.
func (r *Recorder) AddSource(name string, m *catalog.Manifest, hasProof bool) {
	s := Source{Name: name, Proof: hasProof}
	if m == nil {
		s.Name = origin.Veil(name)
		r.secrets = append(r.secrets, leak.CredentialsInQuery(name)...)
	} else {
		s.Manifest = fmt.Sprintf("%smanifest-%d.json", filesPrefix, len(r.Sources)+1)
		r.members[s.Manifest] = []byte(m.Text())
	}
	r.Sources = append(r.Sources, s)
}

// Save writes the file, whole or not at all, and returns its digest. report writes the report.
func (r *Recorder) Save(report func(io.Writer) error) (digest catalog.Digest, err error) {
	r.Version = version
	if err := r.check(); err != nil {
		return "", err
	}
	if r.members[runName], err = jsondoc.Pretty(r.Run); err != nil {
		return "", err
	}
	if err := limit.EvidenceRun.Check(int64(len(r.members[runName]))); err != nil {
		return "", err
	}
	if err := r.checkSecrets(); err != nil {
		return "", err
	}
	err = atomicfile.Stream(r.path, func(w io.Writer) error {
		digest, err = r.write(w, report)
		return err
	})
	r.IsSaved = err == nil
	return digest, err
}

// checkSecrets refuses to store a source's token. A signed file cannot be stored without a part of it.
func (r *Recorder) checkSecrets() error {
	for _, secret := range r.secrets {
		place, found := r.answers.Find(secret)
		for name, data := range r.members {
			if bytes.Contains(data, []byte(secret)) {
				place, found = name, true
			}
		}
		if found {
			return problem.BadInput.Errorf("no evidence is written, since %s repeats the credential in a source's query",
				origin.WithoutQuery(place)).WithHint("have its links work without that credential")
		}
	}
	return nil
}

func (r *Recorder) write(w io.Writer, report func(io.Writer) error) (catalog.Digest, error) {
	buffered, hasher := bufio.NewWriterSize(w, 256<<10), catalog.Digest("").Hasher()
	out := &sealer{to: &boundedWriter{to: io.MultiWriter(hasher, buffered), bound: limit.EvidenceFile}}
	file := zip.NewWriter(out)
	add := func(name string) (io.Writer, error) { return file.CreateHeader(&zip.FileHeader{Name: name}) }

	for _, name := range slices.Sorted(maps.Keys(r.members)) {
		member, err := add(name)
		if err == nil {
			_, err = member.Write(r.members[name])
		}
		if err != nil {
			return "", err
		}
	}
	if err := r.answers.AddTo(file, answersPrefix); err != nil {
		return "", err
	}
	member, err := add(reportName)
	if err != nil {
		return "", err
	}
	if err := report(&boundedWriter{to: member, bound: limit.EvidenceReport}); err != nil {
		return "", err
	}
	if err := out.seal(file, hasher); err != nil {
		return "", err
	}
	return hasher.Digest(), buffered.Flush()
}

// A boundedWriter refuses what a reader would.
type boundedWriter struct {
	to      io.Writer
	bound   limit.Size
	written int64
}

func (w *boundedWriter) Write(p []byte) (int, error) {
	w.written += int64(len(p))
	if err := w.bound.Check(w.written); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}

// A sealer passes a zip on, and holds back its end until the seal is known.
type sealer struct{ to io.Writer }

func (s *sealer) Write(p []byte) (int, error) { return s.to.Write(p) }

// seal closes file, with the digest of all before it in the place that its comment has left.
// hasher has seen all that s has passed on.
func (s *sealer) seal(file *zip.Writer, hasher *catalog.Hasher) error {
	if err := errors.Join(file.SetComment(sealPrefix+strings.Repeat("0", sealLength)), file.Flush()); err != nil {
		return err
	}
	out, end := s.to, new(bytes.Buffer)
	s.to = end
	if err := file.Close(); err != nil {
		return err
	}
	if err := limit.EvidenceDirectory.Check(int64(end.Len()) + directorySlack); err != nil {
		return err
	}
	if _, err := out.Write(end.Next(end.Len() - sealLength)); err != nil {
		return err
	}
	_, err := io.WriteString(out, sealOf(hasher))
	return err
}
