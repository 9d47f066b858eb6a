// Package text turns the bytes of a file into text, and untrusted text into
// something that is safe to show.
package text

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ardsign/ardsign/internal/base/problem"
)

// Decode returns data as UTF-8, as its byte order mark directs if it has one.
func Decode(data []byte) ([]byte, error) {
	s, err := DecodeString(data)
	return []byte(s), err
}

// DecodeSettings is [Decode] for a file of settings, which never holds a NUL. In
// UTF-16 without a mark every other byte is one, and a parser would not name that cause.
func DecodeSettings(data []byte) ([]byte, error) {
	s, err := DecodeString(data)
	if strings.Contains(s, "\x00") {
		return nil, problem.BadInput.Errorf("not UTF-8: it holds a NUL byte, as UTF-16 without a byte order mark does").
			WithHint("save the file as UTF-8")
	}
	return []byte(s), err
}

// DecodeString is [Decode] for a caller that wants a string.
func DecodeString(data []byte) (string, error) {
	// Each mark starts with a byte beyond ASCII.
	if len(data) > 0 && data[0] < utf8.RuneSelf {
		return string(data), nil
	}
	s, _, err := transform.String(xunicode.BOMOverride(transform.Nop), string(data))
	return s, err
}

// Lines is [Decode] for line-based formats. Every line ends in LF with no
// blanks before it, and the last is not empty.
func Lines(data []byte) ([]byte, error) {
	s, err := DecodeString(data)
	var out []byte
	for line := range strings.Lines(strings.TrimRight(lineEnds.Replace(s), " \t\n")) {
		out = append(append(out, strings.TrimRight(line, " \t\n")...), '\n')
	}
	return out, err
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Safe escapes whatever could move a terminal's cursor, start a line, or
// reorder or hide the text around it.
func Safe(s string) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	if !strings.ContainsFunc(s, hidden) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if hidden(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// SafeJSON is [Safe] for JSON text. The value, and so any signature over it,
// stays the same: these characters can stand only inside strings.
func SafeJSON(data []byte) []byte {
	var out []byte
	copied := 0
	for i := 0; i < len(data); i++ {
		if data[i] < unicode.MaxASCII {
			continue
		}
		r, size := utf8.DecodeRune(data[i:])
		if hidden(r) {
			out = append(out, data[copied:i]...)
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
			copied = i + size
		}
		i += size - 1
	}
	if out == nil {
		return data
	}
	return append(out, data[copied:]...)
}

func hidden(r rune) bool { return !unicode.IsGraphic(r) }

// Count returns "1 entry" or "2 entries".
func Count[N int | uint64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

// Shorten cuts s to n characters, and marks the cut.
func Shorten(s string, n int) string {
	if utf8.RuneCountInString(s) <= n {
		return s
	}
	return fmt.Sprintf("%.*s…", n, s)
}

// ShellWord quotes s, if it must, so that a POSIX shell reads it as one word.
func ShellWord(s string) string {
	needsQuotes := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("%+,-./:=@_", r)
	}
	if s != "" && !strings.ContainsFunc(s, needsQuotes) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Hash returns a short name for some strings, from which they cannot be read. Stored files hold such names.
func Hash(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:HashSize])
}

// HashSize is the number of bytes that a [Hash] spells in hex.
const HashSize = 16
