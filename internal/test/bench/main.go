//go:build unix

// Bench measures whole ardsign processes beside their baselines, and prints a
// table for docs/performance.md. Run it from the module's folder on an idle
// machine; the cosign row needs cosign on PATH.
//
//	go run ./internal/test/bench [-runs N] [verify|sign|proof|filter|append]...
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
)

// children are the programs that bench runs by running itself.
var children = map[string]func(args []string){
	"measure": measureChild, "p256-verify": verifyChild, "p256-sign": signChild, "tessera": tesseraChild,
}

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && children[os.Args[1]] != nil {
		children[os.Args[1]](os.Args[2:])
		return
	}
	b := &bench{self: must(os.Executable())}
	flag.IntVar(&b.runs, "runs", 11, "take the median of this many runs")
	dir := flag.String("dir", "", "work in this new folder, and keep it")
	flag.Parse()
	if *dir == "" {
		*dir = must(os.MkdirTemp("", "ardsign-bench-"))
		defer os.RemoveAll(*dir)
	}
	b.ardsign = filepath.Join(must(filepath.Abs(*dir)), "ardsign")
	build := exec.Command("go", "build", "-o", b.ardsign, "./cmd/ardsign")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	check(build.Run())
	check(os.Chdir(*dir))
	b.do("keygen --did " + did + " --key key.pem --did-doc did.json")

	fmt.Printf("%s %s/%s, %d cores, median of %d runs\n\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), b.runs)
	fmt.Println("| Work | Measured | Baseline | Ratio | Target | Met |\n|---|---|---|---|---|---|")
	for _, s := range []struct {
		name string
		run  func()
	}{{"verify", b.verify}, {"sign", b.sign}, {"proof", b.proof}, {"filter", b.filter}, {"append", b.append}} {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), s.name) {
			s.run()
		}
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
