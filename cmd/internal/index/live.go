package index

import (
	"context"
	"sync"
)

// Live holds the current Index, which a refresh replaces whole. A request sees
// one Index from its start to its end.
type Live struct {
	mu      sync.Mutex
	current *Index
}

// NewLive returns a Live with no entries.
func NewLive(ctx context.Context) (*Live, error) {
	empty, err := New(ctx, nil)
	if err != nil {
		return nil, err
	}
	return &Live{current: empty}, nil
}

// Acquire returns the current Index, which stays open until release is called.
func (l *Live) Acquire() (x *Index, release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current.users.Add(1)
	return l.current, l.current.users.Done
}

// Swap makes next the current Index, and closes the last one once its users are done.
func (l *Live) Swap(next *Index) error {
	l.mu.Lock()
	last := l.current
	l.current = next
	l.mu.Unlock()

	last.users.Wait()
	return last.Close()
}

// Close closes the current Index. Searches fail from then on.
func (l *Live) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current.users.Wait()
	return l.current.Close()
}
