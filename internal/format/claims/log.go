package claims

import "github.com/ardsign/ardsign/catalog"

// LogExtension holds {"url": …, "vkey": …} in the root's "extensions".
const LogExtension = "io.github.ardsign.log"

// Log returns the transparency log that a manifest names as its own, and that
// log's verifier key. Either is "" if it is not given. A key learned this way
// proves only that the log agrees with itself.
func Log(m *catalog.Manifest) (url, vkey string) {
	log := RootExtension(m, LogExtension)
	return log.Get("url").Text(), log.Get("vkey").Text()
}
