package claims

import (
	"fmt"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/lazy"
)

var rfc3339 = lazy.Regexp(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`)

// ParseTime reads an RFC 3339 instant. [time.Parse] alone takes forms that the
// RFC does not, and refuses its leap second, which is read here as the instant
// that follows it.
func ParseTime(s string) (time.Time, error) {
	const secondsAt = len("2006-01-02T15:04:")
	upper := strings.ToUpper(s)
	isLeap := len(upper) > secondsAt && strings.HasPrefix(upper[secondsAt:], "60")
	if isLeap {
		upper = upper[:secondsAt] + "59" + upper[secondsAt+2:]
	}
	t, err := time.Parse(time.RFC3339, upper)
	// The shortest form has no room for a liberty, which spares most times the pattern.
	isStrict := len(upper) == len("2006-01-02T15:04:05Z") || rfc3339().MatchString(upper)
	endsDay := t.UTC().Hour() == 23 && t.UTC().Minute() == 59
	if err != nil || !isStrict || isLeap && !endsDay {
		return time.Time{}, fmt.Errorf("%q is not an RFC 3339 time such as 2026-12-25T10:00:00Z", s)
	}
	if isLeap {
		t = t.Add(time.Second)
	}
	return t, nil
}
