package origin

import "sync"

// A Binding ties a credential to one origin: the first that it is bound to. So
// an endpoint that moves later gains nothing. It is safe for concurrent use.
type Binding struct {
	mu     sync.Mutex
	origin Origin
}

// Bind ties the credential to the origin of rawURL, unless it has an origin
// already. It returns the credential's origin, and whether rawURL is there.
// Text that is no absolute URL binds nothing, and is nowhere.
func (b *Binding) Bind(rawURL string) (bound Origin, isThere bool) {
	o, err := Parse(rawURL)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.origin == (Origin{}) {
		b.origin = o
	}
	return b.origin, err == nil && o == b.origin
}
