package policy

import (
	"slices"
	"sync"
)

// A memo is emptied at memoSize results, and skips inputs over memoKey bytes.
const (
	memoSize = 1024
	memoKey  = 256
)

// A memo remembers an expression's results by the text of the members that it
// reads. Tags, types and versions repeat across an index, and evaluating under
// a cost limit is slow.
type memo struct {
	mu      sync.Mutex
	results map[string]bool
}

func (m *memo) get(v *view, names []string, evaluate func() (bool, error)) (bool, error) {
	key := make([]byte, 0, memoKey)
	for _, member := range v.readable() {
		// JSON text has no NUL, so the key reads back in one way only.
		if slices.Contains(names, member.name) {
			if len(key)+len(member.value)+len(member.name)+2 > memoKey {
				return evaluate()
			}
			key = append(append(append(append(key, member.name...), 0), member.value...), 0)
		}
	}
	m.mu.Lock()
	holds, known := m.results[string(key)]
	m.mu.Unlock()
	if known {
		return holds, nil
	}
	holds, err := evaluate()
	if err != nil {
		return false, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.results == nil || len(m.results) == memoSize {
		m.results = map[string]bool{}
	}
	m.results[string(key)] = holds
	return holds, nil
}
