package main

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

const (
	barWidth = 24
	// Work that ends sooner than barDelay shows no bar.
	barDelay    = 300 * time.Millisecond
	barInterval = 100 * time.Millisecond
)

// A progress is a bar on standard error, if that is a terminal. It is safe
// for concurrent use. Call stop before printing anything else.
type progress struct {
	w     io.Writer // nil if nothing is shown
	label string

	mu    sync.Mutex
	next  time.Time
	shown bool
}

func (a *app) progress(label string) *progress {
	p := &progress{label: label, next: time.Now().Add(barDelay)}
	if isTerminal(a.stderr) {
		p.w = a.stderr
	}
	return p
}

func (p *progress) set(done, total int) {
	if p.w == nil || total <= 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := time.Now(); now.After(p.next) {
		p.next, p.shown = now.Add(barInterval), true
		filled := barWidth * min(done, total) / total
		bar := strings.Repeat("#", filled) + strings.Repeat("-", barWidth-filled)
		fmt.Fprintf(p.w, "\r%s [%s] %d/%d\x1b[K", p.label, bar, done, total)
	}
}

func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shown {
		p.shown = false
		fmt.Fprint(p.w, "\r\x1b[K")
	}
}
