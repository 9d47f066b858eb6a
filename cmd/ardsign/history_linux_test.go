package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/tessera/api"
	"github.com/transparency-dev/tessera/client"
	"github.com/transparency-dev/tessera/fsck"
	"golang.org/x/mod/sumdb/note"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

// scan-log history|fsck DIR VKEY reads a whole log, and then prints its own
// /proc status. A child's rusage would count the memory of its parent.
func init() {
	scriptPrograms["scan-log"] = func() {
		ctx, dir, vkey := context.Background(), os.Args[2], os.Args[3]
		if os.Args[1] == "fsck" {
			if err := tesseraFsck(ctx, dir, vkey); err != nil {
				log.Fatal(err)
			}
		} else if newApp(nil, os.Stdout, os.Stderr).run(ctx, []string{"history", "acme.example", "--log", dir, "--log-vkey", vkey}) != 0 {
			os.Exit(1)
		}
		status, _ := os.ReadFile("/proc/self/status")
		_, _ = os.Stdout.Write(status)
	}
}

func tesseraFsck(ctx context.Context, dir, vkey string) error {
	verifier, err := note.NewVerifier(vkey)
	if err != nil {
		return err
	}
	hashLeaves := func(data []byte) ([][]byte, error) {
		var bundle api.EntryBundle
		err := bundle.UnmarshalText(data)
		hashes := make([][]byte, len(bundle.Entries))
		for i, leaf := range bundle.Entries {
			hashes[i] = rfc6962.DefaultHasher.HashLeaf(leaf)
		}
		return hashes, err
	}
	return fsck.New(verifier.Name(), verifier, client.FileFetcher{Root: dir}, hashLeaves, fsck.Opts{N: uint(runtime.GOMAXPROCS(0))}).Check(ctx)
}

// BenchmarkHistory runs history and Tessera's fsck, each as a process, on a log
// of a million leaves. A hundred are ten-entry releases of the host in question.
func BenchmarkHistory(b *testing.B) {
	const releases, leaves = 100, 1_000_000
	dir := b.TempDir()
	vkey := writeBusyLog(b, dir, releases, leaves)
	peakLine := regexp.MustCompile(`VmHWM:\s*(\d+) kB`)
	spent, peak := map[string]time.Duration{}, map[string]float64{}
	for b.Loop() {
		for _, program := range []string{"fsck", "history"} {
			start := time.Now()
			out, err := exec.Command("scan-log", program, dir, vkey).CombinedOutput()
			spent[program] += time.Since(start)
			if err != nil || program == "history" && !bytes.Contains(out, fmt.Appendf(nil, "%d records and 0 alerts, in %d leaves", releases, leaves)) {
				b.Fatalf("%s: %v\n%s", program, err, out)
			}
			kib, _ := strconv.ParseFloat(string(peakLine.FindSubmatch(out)[1]), 64)
			peak[program] = max(peak[program], kib/1024)
		}
	}
	b.ReportMetric(0, "ns/op")
	for program := range spent {
		b.ReportMetric(spent[program].Seconds()/float64(b.N), program+"-s")
		b.ReportMetric(peak[program], program+"-MiB")
	}
	b.ReportMetric(spent["history"].Seconds()/spent["fsck"].Seconds(), "history/fsck")
}

func writeBusyLog(b *testing.B, dir string, releases, leaves int) (vkey string) {
	busy, acme := testlog.New(b), testpub.NewSigner(b, "acme.example")
	for i := range releases {
		entries := make([]jsondoc.Value, 10)
		for j := range entries {
			card := jsondoc.Value(fmt.Sprintf(`{"release":%d,"entry":%d}`, i, j))
			busy.Put([]byte(card))
			entry := testpub.Entry(fmt.Sprint("urn:air:acme.example:mcp:", j), fmt.Sprint("https://acme.example/", j), card).SetText("version", fmt.Sprint(i))
			entries[j] = acme.Sign(catalog.ARD, acme.Sign(catalog.AICatalog, entry))
		}
		leaf := busy.Leaf(acme.Snapshot(testpub.Manifest(entries...)), time.Now(), tlog.Evidence{}, acme)
		busy.Append(leaf)
		leaf.URL = "https://acme.example/.well-known/ard.json"
		template, err := leaf.Marshal()
		if err != nil {
			b.Fatal(err)
		}
		others := make([][]byte, leaves/releases-1)
		for j := range others {
			others[j] = bytes.ReplaceAll(template, []byte("acme"), fmt.Append(nil, "host", j))
		}
		busy.Add(others...)
		busy.Save(dir)
	}
	return busy.VKey
}
