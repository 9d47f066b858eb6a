// Package flagname turns the options that the library's messages name into the
// flags that set them. The library knows of no command line, and writes
// "option AllowUnpinned" where a command's user should read "--allow-unpinned".
package flagname

import (
	"regexp"
	"strings"
	"sync"
)

// irregular holds the flags that are not their option's name with hyphens.
var irregular = map[string]string{
	"Chain":         "--svid",
	"Content":       "--file",
	"DIDDocuments":  "--did-doc",
	"DNSServer":     "--dns=SERVER",
	"Entries":       "--entry",
	"Formats":       "--format",
	"Issuer":        "--did",
	"Log":           "--log-vkey",
	"LogLocation":   "--log",
	"Maps":          "--map",
	"RootCAs":       "--ca-cert",
	"SPIFFEBundles": "--spiffe-bundle",
	"SPIFFEIDs":     "--spiffe-id",
	"TrustedRoot":   "--sigstore-root",
	"Witnesses":     "--log-policy",
}

const prefix = "option "

var (
	option    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\boption [A-Z][A-Za-z]+`) })
	wordStart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([a-z])([A-Z])`) })
)

// In returns a message of the library with each option named by its flag. Never
// give it a manifest's own text, such as a diff, which must be shown as it is.
func In(message string) string {
	if !strings.Contains(message, prefix) {
		return message
	}
	return option().ReplaceAllStringFunc(message, func(match string) string {
		name := strings.TrimPrefix(match, prefix)
		if flag, ok := irregular[name]; ok {
			return flag
		}
		return "--" + strings.ToLower(wordStart().ReplaceAllString(name, "$1-$2"))
	})
}
