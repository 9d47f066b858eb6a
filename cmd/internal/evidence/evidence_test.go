package evidence

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	sampleRun    = `{"version":1,"command":"verify","time":"2027-01-01T00:00:00Z","sources":[{"name":"acme.example"}]}`
	sampleReport = `{"tool":"v1","entries":[{"status":"invalid","message":"changed"}]}`
)

// record saves a run that read one input from a source.
func record(tb testing.TB, source, input string) (path string, err error) {
	path = filepath.Join(tb.TempDir(), "evidence.zip")
	r, err := NewRecorder(path)
	testpub.WantError(tb, err, "")
	defer r.Close()
	r.Command = Verify
	testpub.WantError(tb, r.Time.UnmarshalText([]byte("2027-01-01T00:00:00Z")), "")
	r.AddSource(source, nil, false)
	_, _ = fetch.Kept(r.Begin(tb.Context()), "input", limit.Manifest, func() ([]byte, error) { return []byte(input), nil })
	digest, err := r.Save(func(w io.Writer) error {
		_, err := io.WriteString(w, sampleReport)
		return err
	})
	if data, _ := os.ReadFile(path); err == nil && digest != catalog.Sum(data) {
		tb.Errorf("the digest %s is not the file's", digest)
	}
	return path, err
}

func sample(tb testing.TB) []byte {
	path, err := record(tb, "acme.example", "an answer")
	testpub.WantError(tb, err, "")
	data, err := os.ReadFile(path)
	testpub.WantError(tb, err, "")
	return data
}

func open(data []byte) (*File, error) { return Open(bytes.NewReader(data), int64(len(data))) }

// reseal gives data, which ends with a seal, the one that fits.
func reseal(data []byte) []byte {
	unsealed := bytes.Clone(data[:max(0, len(data)-sealLength)])
	return fmt.Appendf(unsealed, "%x", sha256.Sum256(unsealed))
}

// pack returns a sealed zip of names and contents.
func pack(tb testing.TB, method uint16, members ...string) []byte {
	var data bytes.Buffer
	file := zip.NewWriter(&data)
	for i := 0; i < len(members); i += 2 {
		w, err := file.CreateHeader(&zip.FileHeader{Name: members[i], Method: method})
		testpub.WantError(tb, err, "")
		_, _ = io.WriteString(w, members[i+1])
	}
	testpub.WantError(tb, file.SetComment(sealPrefix+strings.Repeat("0", sealLength)), "")
	testpub.WantError(tb, file.Close(), "")
	return reseal(data.Bytes())
}

func TestEveryEditIsFound(t *testing.T) {
	data := sample(t)
	if f, err := open(data); err != nil || f.Digest != catalog.Sum(data) {
		t.Fatalf("the file as it was written: %v", err)
	}
	for i := range data {
		edited := bytes.Clone(data)
		edited[i] ^= 0x20
		for _, damaged := range [][]byte{edited, data[:i], data[i+1:], append(bytes.Clone(data), data[i])} {
			if _, err := open(damaged); err == nil {
				t.Fatalf("an edit at byte %d opens", i)
			}
		}
	}
}

func TestFilesThatAreRefused(t *testing.T) {
	withRun := func(old, edited string) []byte {
		return pack(t, zip.Store, runName, strings.Replace(sampleRun, old, edited, 1), reportName, sampleReport)
	}
	// The directory has each size twice, after the member's CRC.
	inflated := withRun("", "")
	sizes := bytes.LastIndex(inflated, []byte("PK\x01\x02")) + 20
	copy(inflated[sizes:], "\x00\x00\x00\x01\x00\x00\x00\x01")

	for _, c := range []struct {
		data []byte
		want string
	}{
		{withRun("", ""), ""},
		{pack(t, zip.Deflate, runName, sampleRun, reportName, sampleReport), "compressed"},
		{reseal(inflated), "larger than itself"},
		{pack(t, zip.Store, runName, sampleRun, reportName, "{}", reportName, "{}"), "one name"},
		{pack(t, zip.Store, runName, sampleRun), "no report.json"},
		{pack(t, zip.Store, reportName, "{}"), "run.json"},
		{withRun(`"version":1`, `"version":2`), "not of version 1"},
		{withRun(`"version":1`, `"version":1,"new":1`), "unknown"},
		{withRun("verify", "sign"), "describes no run"},
		{withRun("verify", "filter"), "describes no run"},
		{withRun(`{"name":"acme.example"}`, ""), "describes no run"},
		{withRun(`{"name":"acme.example"}`, `{"manifest":"report.json"},{"manifest":"report.json"}`), "one member twice"},
		{withRun(`{"name":"acme.example"}`, strings.Repeat("{},", 20_000)+"{}"), "evidence sources limit"},
		{withRun(`"time"`, `"recorded"`), "describes no run"},
	} {
		_, err := open(c.data)
		testpub.WantError(t, err, c.want)
	}
}

func TestLimitsHoldForWriterAndReader(t *testing.T) {
	data := sample(t)
	for _, bound := range []*limit.Size{&limit.EvidenceFile, &limit.EvidenceDirectory, &limit.EvidenceRun, &limit.EvidenceReport} {
		was := *bound
		bound.Max = 50
		path, err := record(t, "acme.example", "an answer")
		testpub.WantError(t, err, bound.Name)
		if left, _ := os.ReadDir(filepath.Dir(path)); len(left) > 0 {
			t.Errorf("past the %s, %v is left", bound.Name, left)
		}
		f, err := open(data)
		if err == nil {
			_, err = f.Compare(nil)
		}
		testpub.WantError(t, err, bound.Name)
		*bound = was
	}
}

func TestASourcesCredentialIsNeverStored(t *testing.T) {
	const query = "?token=s3cr3tT0kenValue"
	_, err := record(t, "https://acme.example/ard.json"+query, `{"url": "card.json?other=s3cr3tT0kenValue"}`)
	testpub.WantError(t, err, "repeats the credential")
}

func TestWordingIsToldFromFacts(t *testing.T) {
	f, err := open(sample(t))
	testpub.WantError(t, err, "")
	for edit, isWording := range map[[2]string]bool{
		{"changed", "edited"}: true, {"v1", "v2"}: true,
		{"invalid", "verified"}: false, {`"status":"invalid",`, ""}: false, {"[{", "[{},{"}: false,
	} {
		c, err := f.Compare([]byte(strings.Replace(sampleReport, edit[0], edit[1], 1)))
		if err != nil || len(c.Changes) == 0 || c.IsWordingOnly != isWording {
			t.Errorf("%q: got %+v, %v", edit, c, err)
		}
	}
}

// FuzzOpen seals each input, so that the reader behind the seal is reached.
func FuzzOpen(f *testing.F) {
	f.Add(sample(f))
	f.Add(pack(f, zip.Deflate, runName, sampleRun, reportName, sampleReport))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := open(reseal(data))
		if err != nil {
			return
		}
		_, _ = file.Compare([]byte(sampleReport))
		_, _ = fetch.Kept(file.Answers().Begin(t.Context()), "input", limit.Manifest, nil)
		total := 0
		for name := range file.members {
			member, _ := file.ReadFile(limit.EvidenceFile, name)
			total += len(member)
		}
		if total > len(data) {
			t.Errorf("a file of %d bytes has members of %d", len(data), total)
		}
	})
}
