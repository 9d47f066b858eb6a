//go:build unix

package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

type bench struct {
	self, ardsign string
	runs          int
}

// A job is a process to measure. Its before, if set, runs ahead of each run and is not timed.
type job struct {
	argv   []string
	before func()
}

func (b *bench) ours(line string) job {
	return job{argv: append([]string{b.ardsign}, strings.Fields(line)...)}
}
func (b *bench) child(line string) job {
	return job{argv: append([]string{b.self}, strings.Fields(line)...)}
}

// do runs ardsign to prepare something.
func (b *bench) do(line string) []byte { return output(b.ours(line).argv...) }

func output(argv ...string) []byte {
	var stderr strings.Builder
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		log.Panicf("%q: %v\n%s", argv, err, &stderr)
	}
	return out
}

// A cost is a median wall time and a median peak of resident memory.
type cost struct{ ms, mib float64 }

func (c cost) String() string { return fmt.Sprintf("%.1f ms, %.0f MiB", c.ms, c.mib) }

// measure runs the jobs in turn, so that a change in the machine's speed
// touches all alike. The first round only warms caches.
func (b *bench) measure(jobs ...job) []cost {
	times, peaks := make([][]float64, len(jobs)), make([][]float64, len(jobs))
	for range 1 + b.runs {
		for i, j := range jobs {
			if j.before != nil {
				j.before()
			}
			var c cost
			must(fmt.Sscan(string(output(append([]string{b.self, "measure"}, j.argv...)...)), &c.ms, &c.mib))
			times[i], peaks[i] = append(times[i], c.ms), append(peaks[i], c.mib)
		}
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values[1:]))[b.runs/2] }
	costs := make([]cost, len(jobs))
	for i := range jobs {
		costs[i] = cost{median(times[i]), median(peaks[i])}
	}
	return costs
}

// measureChild runs one process. A child's peak memory starts from its
// parent's, so a small parent must stand between it and the benchmark.
func measureChild(argv []string) {
	cmd := exec.Command(argv[0], argv[1:]...)
	out := must(os.Create("output"))
	cmd.Stdout, cmd.Stderr = out, out
	start := time.Now()
	if err := cmd.Run(); err != nil {
		log.Fatalf("%v\n%.2000s", err, must(os.ReadFile("output")))
	}
	elapsed := time.Since(start)
	mib := float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if runtime.GOOS == "darwin" {
		mib /= 1024
	}
	fmt.Println(elapsed.Seconds()*1000, mib)
}

func row(work string, measured cost, baseline, ratio, target string, met bool) {
	verdict := "**no**"
	if met {
		verdict = "yes"
	}
	fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", work, measured, baseline, ratio, target, verdict)
}

// atMost prints a row whose target is a multiple of the baseline's time.
func atMost(work string, measured cost, baselineName string, baseline cost, times float64) {
	ratio := measured.ms / baseline.ms
	row(work, measured, fmt.Sprintf("%s: %.1f ms", baselineName, baseline.ms),
		fmt.Sprintf("%.2f", ratio), fmt.Sprintf("at most %g", times), ratio <= times)
}

// scales prints a row for work at ten times a size.
func scales(work string, large, small cost) {
	ms, mib := large.ms/small.ms, large.mib/small.mib
	row(work, large, "a tenth of it: "+small.String(),
		fmt.Sprintf("%.1f in time, %.1f in memory", ms, mib), "at most 11", max(ms, mib) <= 11)
}
