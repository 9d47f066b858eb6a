package text

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// ParseDuration reads a span such as 90d or 12h. It refuses a negative one.
func ParseDuration(s string) (time.Duration, error) {
	value, scale := s, int64(1)
	if days, ok := strings.CutSuffix(s, "d"); ok && strings.Trim(days, "0123456789.") == "" {
		value, scale = days+"h", 24
	}
	d, err := time.ParseDuration(value)
	if err != nil || d < 0 || int64(d) > math.MaxInt64/scale {
		return 0, fmt.Errorf("%q is not a span of time such as 90d, 12h or 30s", s)
	}
	return time.Duration(int64(d) * scale), nil
}

// Duration writes d as [ParseDuration] reads it.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	if d > 0 && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return d.String()
}

// Time writes an instant in RFC 3339, in UTC.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
