package text

import (
	"testing"
	"time"
)

func TestSafe(t *testing.T) {
	for in, want := range map[string]string{
		"Zoë 天気":                 "Zoë 天気",
		"a\x1b[2J\r\nverified":   `a\x1b[2J\r\nverified`,
		"\u202eevil\u009b\u2028": `\u202eevil\u009b\u2028`,
		"\x9b":                   "\uFFFD",
	} {
		if got := Safe(in); got != want {
			t.Errorf("Safe(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestLines(t *testing.T) {
	for _, saved := range []string{"a\n\n b", "\uFEFFa\r\n\r\n b\r\n", "a\r\r b\r", "a \n\t\n b \n\n \n"} {
		if got, err := Lines([]byte(saved)); string(got) != "a\n\n b\n" {
			t.Errorf("Lines(%q) = %q, %v", saved, got, err)
		}
	}
}

func TestSafeJSON(t *testing.T) {
	got := SafeJSON([]byte("{\n\"é\u202e\": \"\x7f\U000e0041\"}"))
	if want := "{\n" + `"é\u202e": "\u007f\udb40\udc41"}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestParseDuration(t *testing.T) {
	for in, want := range map[string]time.Duration{"90d": 2160 * time.Hour, "1.5d": 36 * time.Hour, "90m": 90 * time.Minute} {
		if got, err := ParseDuration(in); got != want || err != nil {
			t.Errorf("%s is %v, %v", in, got, err)
		}
	}
	for _, in := range []string{"", "d", "90", "-1d", "-1h", "1h2d", "999999d", "2 weeks"} {
		if got, err := ParseDuration(in); err == nil {
			t.Errorf("%q is read as %v", in, got)
		}
	}
}
