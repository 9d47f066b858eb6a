// Package testlog is a log in memory that tests can forge. It builds its tiles
// with sumdb/tlog, and so shares no arithmetic with the reader under test.
package testlog

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"
	sumdb "golang.org/x/mod/sumdb/tlog"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

// Origin names a Log from [New].
const Origin = "log.example"

// A Log admits whatever it is given.
type Log struct {
	// Files holds the log by path, for a test to damage.
	Files map[string][]byte
	VKey  string

	tb     testing.TB
	signer note.Signer
	leaves [][]byte
	hashes []sumdb.Hash
}

// New returns an empty log with a new key.
func New(tb testing.TB) *Log { return NewNamed(tb, Origin) }

// NewNamed is [New] for a log with another origin.
func NewNamed(tb testing.TB, origin string) *Log {
	skey, vkey, err := note.GenerateKey(rand.Reader, origin)
	check(tb, err)
	signer, err := note.NewSigner(skey)
	check(tb, err)
	l := &Log{Files: map[string][]byte{}, VKey: vkey, tb: tb, signer: signer}
	l.Add()
	return l
}

// Fork returns a copy that grows by itself, under the same key.
func (l *Log) Fork() *Log {
	fork := *l
	fork.Files, fork.leaves, fork.hashes = maps.Clone(l.Files), slices.Clone(l.leaves), slices.Clone(l.hashes)
	return &fork
}

// Read reads a file, for [tlog.NewReader].
func (l *Log) Read(_ context.Context, path string) ([]byte, error) {
	data, ok := l.Files[path]
	if !ok {
		return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	return data, nil
}

// Reader returns a reader of the log.
func (l *Log) Reader() *tlog.Reader { return tlog.NewReader(l.Read) }

// Policy returns the policy that believes the log alone.
func (l *Log) Policy() *tlog.Policy {
	p, err := tlog.NewPolicy(l.VKey)
	check(l.tb, err)
	return p
}

// Checkpoint returns the current checkpoint.
func (l *Log) Checkpoint() tlog.Checkpoint {
	c, err := l.Policy().Open(l.Files["checkpoint"])
	check(l.tb, err)
	return c
}

// Sign returns text as a note signed by the log.
func (l *Log) Sign(text string) []byte {
	signed, err := note.Sign(&note.Note{Text: text}, l.signer)
	check(l.tb, err)
	return signed
}

// ReadHashes implements [sumdb.HashReader].
func (l *Log) ReadHashes(indexes []int64) ([]sumdb.Hash, error) {
	hashes := make([]sumdb.Hash, len(indexes))
	for i, index := range indexes {
		hashes[i] = l.hashes[index]
	}
	return hashes, nil
}

// Add appends leaves, and publishes their tiles and a checkpoint.
func (l *Log) Add(leaves ...[]byte) {
	before := int64(len(l.leaves))
	for _, leaf := range leaves {
		hashes, err := sumdb.StoredHashes(int64(len(l.leaves)), leaf, l)
		check(l.tb, err)
		l.leaves, l.hashes = append(l.leaves, leaf), append(l.hashes, hashes...)
	}
	size := int64(len(l.leaves))
	for _, tile := range sumdb.NewTiles(8, before, size) {
		data, err := sumdb.ReadTileData(tile, l)
		check(l.tb, err)
		path := strings.Replace(tile.Path(), "tile/8/", "tile/", 1)
		l.Files[path] = data
		if tile.L > 0 {
			continue
		}
		var bundle []byte
		for _, leaf := range l.leaves[tile.N*256:][:tile.W] {
			bundle = append(binary.BigEndian.AppendUint16(bundle, uint16(len(leaf))), leaf...)
		}
		l.Files[strings.Replace(path, "tile/0/", "tile/entries/", 1)] = bundle
	}
	root, err := sumdb.TreeHash(size, l)
	check(l.tb, err)
	l.Files["checkpoint"] = l.Sign(fmt.Sprintf("%s\n%d\n%s\n", l.signer.Name(), size, root))
}

// Save moves the files to a folder.
func (l *Log) Save(dir string) {
	for path, data := range l.Files {
		path = filepath.Join(dir, filepath.FromSlash(path))
		check(l.tb, os.MkdirAll(filepath.Dir(path), 0o750))
		check(l.tb, os.WriteFile(path, data, 0o600))
	}
	clear(l.Files)
	clear(l.leaves[:len(l.leaves)/256*256]) // only a partial bundle is written again
}

// Put stores a blob.
func (l *Log) Put(data []byte) catalog.Digest {
	digest := catalog.Sum(data)
	l.Files[tlog.BlobPath(digest)] = data
	return digest
}

// Leaf stores the blobs of a manifest, and returns the leaf of its release for
// the caller to change and append. The evidence holds the keys of the signers.
func (l *Log) Leaf(manifest jsondoc.Value, at time.Time, evidence tlog.Evidence, signers ...*testpub.Signer) tlog.Leaf {
	m := testpub.Parse(l.tb, manifest)
	signed, err := m.SignedBytes()
	check(l.tb, err)
	evidence.JWS, evidence.DIDDocuments = manifest.Get("signature", "jws").Text(), map[string]json.RawMessage{}
	for _, s := range signers {
		if !identity.ProfileOf(s.ID).Certified() {
			evidence.DIDDocuments[s.ID] = json.RawMessage(s.Document())
		}
	}
	stored, err := evidence.Marshal()
	check(l.tb, err)
	return tlog.Leaf{
		V: 1, Kind: tlog.Release, Host: identity.Domain(m.Host()), URL: claims.ManifestURL(m),
		Signer: manifest.Get("signature", "signer").Text(), Manifest: l.Put(signed), Evidence: l.Put(stored), Time: at,
	}
}

// Append adds a leaf.
func (l *Log) Append(leaf tlog.Leaf) {
	data, err := leaf.Marshal()
	check(l.tb, err)
	l.Add(data)
}

// A Witness cosigns whatever it is given.
type Witness struct {
	VKey string

	name string
	id   []byte
	key  ed25519.PrivateKey
}

// NewWitness returns a witness with a new key.
func NewWitness(tb testing.TB, name string) *Witness {
	_, key, err := ed25519.GenerateKey(rand.Reader)
	check(tb, err)
	return (&Witness{key: key}).Renamed(name)
}

// Renamed returns a witness that has the same key under another name.
func (w *Witness) Renamed(name string) *Witness {
	const cosignatureV1 = 4
	public := append([]byte{cosignatureV1}, w.key[ed25519.SeedSize:]...)
	id := sha256.Sum256(append([]byte(name+"\n"), public...))
	vkey := fmt.Sprintf("%s+%x+%s", name, id[:4], base64.StdEncoding.EncodeToString(public))
	return &Witness{vkey, name, id[:4], w.key}
}

// Cosign returns a signed checkpoint with one more signature, made at a time.
func (w *Witness) Cosign(signed []byte, at time.Time) []byte {
	text, _, _ := strings.Cut(string(signed), "\n\n")
	signature := ed25519.Sign(w.key, fmt.Appendf(nil, "cosignature/v1\ntime %d\n%s\n", at.Unix(), text))
	line := slices.Concat(w.id, binary.BigEndian.AppendUint64(nil, uint64(at.Unix())), signature)
	return fmt.Appendf(slices.Clone(signed), "— %s %s\n", w.name, base64.StdEncoding.EncodeToString(line))
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
