package config

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// resolvers holds the placeholders of values that are or hold a path. Each
// function makes that path relative to dir.
var resolvers = map[string]func(dir, value string) string{
	"FILE":            resolvePlace,
	"FILE|ID":         resolvePlace,
	"FILE|off":        resolveUnlessOff,
	"DIR":             resolvePlace,
	"DIR|URL":         resolvePlace,
	"FILE|URL":        resolvePlace,
	"REF":             resolvePlace,
	"MANIFEST":        resolvePlace,
	"SOURCE":          resolveSource,
	"VKEY|FILE":       resolveVKey,
	"URL=PATH":        resolveMap,
	"DOMAIN=FILE|URL": resolveBundle,
}

// Placeholder returns the word in back quotes in a flag's help, such as FILE.
func Placeholder(flag *pflag.Flag) string {
	name, _ := pflag.UnquoteUsage(flag)
	return name
}

// IsPath reports whether a value with this placeholder is read relative to the file.
func IsPath(placeholder string) bool { return resolvers[placeholder] != nil }

func resolve(dir, placeholder, value string) string {
	if !IsPath(placeholder) {
		return value
	}
	return resolvers[placeholder](dir, value)
}

func resolvePath(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	if strings.Contains(path, "..") {
		// The parent of a linked folder is not that of its link.
		if target, err := filepath.EvalSymlinks(dir); err == nil {
			dir = target
		}
	}
	return filepath.Join(dir, path)
}

// resolvePlace leaves alone a standard stream, a URL, an identifier and a key's reference such as env://NAME.
func resolvePlace(dir, value string) string {
	if value == "-" || strings.Contains(value, "://") || identity.IsURN(value) {
		return value
	}
	return resolvePath(dir, value)
}

func resolveUnlessOff(dir, value string) string {
	if value == "off" {
		return value
	}
	return resolvePath(dir, value)
}

// resolveSource takes a name for a domain, unless a file beside the configuration has it.
func resolveSource(dir, value string) string {
	place := resolvePlace(dir, value)
	domain := origin.Host(strings.TrimSuffix(value, "/"))
	switch {
	case isFile(place) || strings.HasSuffix(value, ".json") || !identity.IsDomain(domain):
		return place
	case isFile(value):
		// A file in the working directory must not stand in for the domain.
		return "https://" + domain
	}
	return value
}

// resolveVKey tells a key, NAME+HASH+BASE64, from the name of a file that holds one.
func resolveVKey(dir, value string) string {
	path := resolvePath(dir, value)
	if strings.Count(value, "+") >= 2 && !isFile(path) {
		return value
	}
	return path
}

func resolveMap(dir, value string) string {
	i := strings.LastIndex(value, "=")
	if i < 0 {
		return value // for the flag's own check to refuse
	}
	return value[:i+1] + resolvePath(dir, value[i+1:])
}

func resolveBundle(dir, value string) string {
	const bootstrap = ",bootstrap="
	if endpoint, path, ok := strings.Cut(value, bootstrap); ok {
		return endpoint + bootstrap + resolvePath(dir, path)
	}
	if domain, place, ok := strings.Cut(value, "="); ok {
		return domain + "=" + resolvePlace(dir, place)
	}
	return value
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}
