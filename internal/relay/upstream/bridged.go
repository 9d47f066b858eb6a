package upstream

import "strings"

// IsBridged reports whether the session's server speaks the older SSE transport.
func (s Session) IsBridged() bool { return strings.HasPrefix(s.ID, bridgePrefix) }
