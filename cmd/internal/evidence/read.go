package evidence

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A File is evidence whose seal holds. Its members are read in place, and never unpacked.
type File struct {
	Run
	// Digest is that of the whole file, as sha256sum gives it.
	Digest  catalog.Digest
	members map[string]*zip.File
}

// Open checks the seal of the size bytes in r, and reads the Run. The File goes on reading from r.
func Open(r io.ReaderAt, size int64) (*File, error) {
	if err := limit.EvidenceFile.Check(size); err != nil {
		return nil, err
	}
	digest, err := checkSeal(r, size)
	if err != nil {
		return nil, err
	}
	f := &File{Digest: digest}
	if f.members, err = readDirectory(r, size); err != nil {
		return nil, err
	}
	if err := f.readRun(); err != nil {
		return nil, fmt.Errorf("%s: %w", runName, err)
	}
	if f.members[reportName] == nil {
		return nil, errors.New("it holds no " + reportName)
	}
	return f, nil
}

// readSeal returns the digest that ends a file.
func readSeal(r io.ReaderAt, size int64) (string, error) {
	comment := make([]byte, len(sealPrefix)+sealLength)
	_, _ = r.ReadAt(comment, size-int64(len(comment))) // what cannot be read lacks the prefix
	seal, isSealed := strings.CutPrefix(string(comment), sealPrefix)
	if !isSealed {
		return "", errors.New("it does not end with the seal of evidence, so it is cut short, repacked or another file")
	}
	return seal, nil
}

func checkSeal(r io.ReaderAt, size int64) (catalog.Digest, error) {
	seal, err := readSeal(r, size)
	if err != nil {
		return "", err
	}
	hasher := catalog.Digest("").Hasher()
	if _, err := io.Copy(hasher, io.NewSectionReader(r, 0, size-sealLength)); err != nil {
		return "", err
	}
	if seal != sealOf(hasher) {
		return "", errors.New("it does not match its seal, so it was changed after it was written")
	}
	_, err = io.WriteString(hasher, seal)
	return hasher.Digest(), err
}

// sealOf returns the seal of the bytes that hasher has seen.
func sealOf(hasher *catalog.Hasher) string {
	_, seal, _ := strings.Cut(string(hasher.Digest()), ":")
	return seal
}

// directorySlack is more than package zip reads beside a directory, to find it.
const directorySlack = 128 << 10

// A directoryReader bounds what package zip reads of a directory, all of which it keeps in memory.
type directoryReader struct {
	io.ReaderAt
	read   int64
	isDone bool
}

func (r *directoryReader) ReadAt(p []byte, offset int64) (int, error) {
	if !r.isDone {
		r.read += int64(len(p))
		if err := limit.EvidenceDirectory.Check(r.read); err != nil {
			return 0, err
		}
	}
	return r.ReaderAt.ReadAt(p, offset)
}

// readDirectory refuses members that are compressed or that overlap, so that none can be larger than the file.
func readDirectory(r io.ReaderAt, size int64) (map[string]*zip.File, error) {
	bounded := &directoryReader{ReaderAt: r}
	file, err := zip.NewReader(bounded, size)
	if err != nil {
		return nil, err
	}
	bounded.isDone = true

	members, room := make(map[string]*zip.File, len(file.File)), uint64(size)
	for _, member := range file.File {
		switch {
		case member.Method != zip.Store || member.CompressedSize64 != member.UncompressedSize64:
			return nil, errors.New("it has a compressed member")
		case member.UncompressedSize64 > room:
			return nil, errors.New("its members are larger than itself")
		case members[member.Name] != nil:
			return nil, errors.New("two of its members have one name")
		}
		members[member.Name] = member
		room -= member.UncompressedSize64
	}
	return members, nil
}

func (f *File) readRun() error {
	data, err := f.ReadFile(limit.EvidenceRun, runName)
	if err != nil {
		return err
	}
	doc, err := jsondoc.ParseUTF8(data)
	if err != nil {
		return err
	}
	if stated := doc.Root.Get("version"); stated != jsondoc.Int(version) {
		return fmt.Errorf("it is not of version %d, which is the one that this release reads", version)
	}
	if err := json.Unmarshal(data, &f.Run, json.RejectUnknownMembers(true)); err != nil {
		return err
	}
	isKnown := slices.Contains([]Command{Verify, Filter, History}, f.Command)
	if !isKnown || f.Time.IsZero() || len(f.Sources) == 0 || (f.Command == Filter) != (f.Policy != "") {
		return errors.New("it describes no run of verify, filter or history")
	}
	return f.check()
}

func (f *File) open(name string) (io.ReadCloser, error) {
	member := f.members[name]
	if member == nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return member.Open()
}

// ReadFile returns a member that the Run names.
func (f *File) ReadFile(bound limit.Size, name string) ([]byte, error) {
	member, err := f.open(name)
	if err != nil {
		return nil, err
	}
	defer member.Close()
	size := int64(f.members[name].UncompressedSize64)
	if err := bound.Check(size); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = data.ReadFrom(member)
	return data.Bytes(), err
}

// Answers returns a replay of the file's answers.
func (f *File) Answers() *fetch.Replay {
	open := func(member string) (io.ReadCloser, error) { return f.open(answersPrefix + member) }
	return &fetch.Replay{Open: open, IsWhole: true}
}
