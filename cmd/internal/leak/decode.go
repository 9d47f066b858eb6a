package leak

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"html"
	"iter"
	"slices"
)

// A byteSet says which bytes belong to it.
type byteSet [256]bool

func setOf(members string) *byteSet {
	var set byteSet
	for _, c := range []byte(members) {
		set[c] = true
	}
	return &set
}

// span returns how many bytes at the start of data are in the set.
func (set *byteSet) span(data []byte) int {
	for i, c := range data {
		if !set[c] {
			return i
		}
	}
	return len(data)
}

var (
	base64Bytes = setOf("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_")
	blankBytes  = setOf(" \t\r\n")
	escapeBytes = setOf(`\%&`)
)

// unescape undoes the escapes of JSON, YAML, URLs and HTML, and drops NULs, which
// makes ASCII of UTF-16. An escaped line end becomes CR, so lines keep their numbers.
func unescape(data []byte) []byte {
	if bytes.IndexByte(data, 0) >= 0 {
		data = slices.DeleteFunc(bytes.Clone(data), func(c byte) bool { return c == 0 })
	}
	plain := make([]byte, 0, len(data))
	start := 0
	for i := 0; i < len(data); i++ {
		if !escapeBytes[data[i]] {
			continue
		}
		c, length := readEscape(data[i:])
		if length == 0 {
			continue
		}
		if c == '\n' {
			c = '\r'
		}
		plain = append(append(plain, data[start:i]...), c)
		start = i + length
		i = start - 1
	}
	return append(plain, data[start:]...)
}

// readEscape returns the byte that the start of data stands for. The length is 0 if it is no escape.
func readEscape(data []byte) (c byte, length int) {
	switch data[0] {
	case '%':
		return readHexByte(data, 1)
	case '&':
		entity := data[:1+bytes.IndexByte(data[:min(len(data), len("&#x002b;"))], ';')]
		if plain := html.UnescapeString(string(entity)); len(plain) == 1 {
			return plain[0], len(entity)
		}
		return 0, 0
	}

	// JSON in JSON doubles each backslash.
	rest := bytes.TrimLeft(data, `\`)
	backslashes := len(data) - len(rest)
	switch {
	case len(rest) == 0:
	case bytes.HasPrefix(rest, []byte("u00")):
		if c, length := readHexByte(data, backslashes+len("u00")); length > 0 {
			return c, length
		}
	case rest[0] == 'n', rest[0] == 'r', rest[0] == 't':
		return '\r', backslashes + 1
	case rest[0] == '/', rest[0] == '"':
		return rest[0], backslashes + 1
	}
	return ' ', backslashes
}

// readHexByte reads the two digits at offset, and returns where they end, or 0.
func readHexByte(data []byte, offset int) (c byte, end int) {
	var decoded [1]byte
	end = offset + 2
	if end > len(data) {
		return 0, 0
	}
	if _, err := hex.Decode(decoded[:], data[offset:end]); err != nil {
		return 0, 0
	}
	return decoded[0], end
}

const (
	// minLine is narrower than any tool wraps base64 or hex.
	minLine = 40
	// minKey is the size of the smallest key that has a structure: Ed25519 in PKCS#8.
	minKey = 48
)

// encodedRuns yields the offset and the bytes of each stretch of base64 or hex that could hold a key.
func encodedRuns(plain []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for i := 0; i+minLine <= len(plain); {
			// Looking back from where a run would have to reach skips most of ordinary text.
			start := i + minLine
			for start > i && base64Bytes[plain[start-1]] {
				start--
			}
			if start > i {
				i = start
				continue
			}
			digits, length := readRun(plain[i:])
			if decoded := decode(digits); len(decoded) >= minKey && !yield(i, decoded) {
				return
			}
			i += length
		}
	}
}

// readRun joins the lines of a run that is wrapped at the width of its first line.
func readRun(plain []byte) (digits []byte, length int) {
	width := base64Bytes.span(plain)
	for line := width; line > 0 && line <= width; {
		digits = append(digits, plain[length:length+line]...)
		length += line
		if line < width {
			break
		}
		length += blankBytes.span(plain[length:])
		line = base64Bytes.span(plain[length:])
	}
	return digits, length
}

// decode reads hex, or else either alphabet of base64, as far as the digits go. It may change them.
func decode(digits []byte) []byte {
	if decoded, _ := hex.AppendDecode(nil, bytes.TrimPrefix(digits, []byte("0x"))); len(decoded) >= minKey {
		return decoded
	}
	for i, c := range digits {
		switch c {
		case '-':
			digits[i] = '+'
		case '_':
			digits[i] = '/'
		}
	}
	decoded, _ := base64.RawStdEncoding.AppendDecode(nil, digits)
	return decoded
}
