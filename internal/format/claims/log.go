package claims

import (
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
)

// LogExtension holds {"url": …, "vkey": …} in the root's "extensions". Its
// "former" lists, in the same form, the logs that the publisher kept before.
const LogExtension = "io.github.ardsign.log"

// A NamedLog is a transparency log and its verifier key, as a manifest names them.
type NamedLog struct {
	URL  string `json:"url"`
	VKey string `json:"vkey"`
}

// Log returns the transparency log that a manifest names as its own, and that
// log's verifier key. Either is "" if it is not given. A key learned this way
// proves only that the log agrees with itself.
func Log(m *catalog.Manifest) (url, vkey string) {
	log := RootExtension(m, LogExtension)
	return log.Get("url").Text(), log.Get("vkey").Text()
}

// FormerLogs returns the logs that came before a manifest's own, oldest first.
// It fails if there are more than [limit.FormerLogs].
func FormerLogs(m *catalog.Manifest) ([]NamedLog, error) {
	var logs []NamedLog
	for log := range RootExtension(m, LogExtension).Get("former").Elements() {
		if len(logs) == limit.FormerLogs.Max {
			return nil, limit.FormerLogs.Exceeded()
		}
		logs = append(logs, NamedLog{log.Get("url").Text(), strings.TrimSpace(log.Get("vkey").Text())})
	}
	return logs, nil
}
