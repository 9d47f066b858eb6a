package logapi

import (
	"fmt"
	"net/http"
	"sync"
	"time"
)

const (
	// waitingCharge stands for requestCharge while a request only waits.
	waitingCharge = 16 << 10
	// waitingShare bounds the bytes of one host's requests that wait at once.
	waitingShare = minBudget / 8
)

// A turn is what one submission holds of the service. It gives up all that it
// can while it waits for a signer's server, so that one publisher's hanging DID
// document holds up nobody else.
type turn struct {
	handler *handler
	body    *chargedReader
	isHeavy bool
	// holdsHeavy says that this is the one heavy submission that may be worked on.
	holdsHeavy bool
}

// wait is the Wait of a [ledger.Submission].
func (t *turn) wait(host string, step func() error) error {
	t.end()
	t.body.refund(requestCharge - waitingCharge)
	if err := t.handler.waiting.hold(host, t.body.paid, step); err != nil {
		return err
	}
	if !t.body.pay(requestCharge - waitingCharge) {
		return errBusy
	}
	if !t.isHeavy {
		return nil
	}
	t.holdsHeavy = t.handler.heavy.TryLock()
	if !t.holdsHeavy {
		return errBusy
	}
	return nil
}

func (t *turn) end() {
	if t.holdsHeavy {
		t.handler.heavy.Unlock()
		t.holdsHeavy = false
	}
}

// A waitingRoom counts, by host, the bytes of the submissions that wait for keys.
type waitingRoom struct {
	mu    sync.Mutex
	bytes map[string]int64
}

// hold runs step for a submission of a size, if its host has room left.
func (w *waitingRoom) hold(host string, size int64, step func() error) error {
	if !w.enter(host, size) {
		busy := fmt.Errorf("too many releases of %s are waiting for their signers' keys", host)
		return &statusError{error: busy, status: http.StatusServiceUnavailable, retryAfter: time.Second}
	}
	defer w.leave(host, size)
	return step()
}

func (w *waitingRoom) enter(host string, size int64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	// The first is let in at any size, or a large manifest could never be logged.
	if w.bytes[host] > 0 && w.bytes[host]+size > waitingShare {
		return false
	}
	w.bytes[host] += size
	return true
}

func (w *waitingRoom) leave(host string, size int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bytes[host] -= size
	if w.bytes[host] == 0 {
		delete(w.bytes, host)
	}
}
