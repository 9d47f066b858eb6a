package claims

import (
	"testing"
	"time"
)

func TestLeapSecond(t *testing.T) {
	newYear := time.Date(2017, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, s := range []string{"2016-12-31T23:59:60Z", "2016-12-31t15:59:60-08:00"} {
		if got, err := ParseTime(s); err != nil || !got.Equal(newYear) {
			t.Errorf("%s is %v: %v", s, got, err)
		}
	}
	for _, s := range []string{"2016-12-31T12:00:60Z", "2016-12-31T23:59:61Z", "2016-12-31T23:59:60+01:00", "60"} {
		if _, err := ParseTime(s); err == nil {
			t.Errorf("%s is accepted", s)
		}
	}
}
