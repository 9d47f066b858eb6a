package config

import (
	"strings"
	"unicode"

	"github.com/ardsign/ardsign/internal/base/option"
)

// Every command links this package, and its user knows the library's options as flags.
func init() { option.SpellWith(spellAsFlag) }

// irregularFlags holds the flags that are not their option's name with hyphens.
var irregularFlags = map[option.Name]string{
	option.Chain:         "--svid",
	option.Content:       "--file",
	option.DIDDocuments:  "--did-doc",
	option.DNSServer:     "--dns=SERVER",
	option.Entries:       "--entry",
	option.Formats:       "--format",
	option.Issuer:        "--did",
	option.Log:           "--log-vkey",
	option.LogLocation:   "--log",
	option.Maps:          "--map",
	option.OAuthIssuer:   "--oauth-issuer",
	option.Origins:       "--header-origin",
	option.SPIFFEBundles: "--spiffe-bundle",
	option.SPIFFEIDs:     "--spiffe-id",
	option.TrustedRoot:   "--sigstore-root",
	option.Witnesses:     "--log-policy",
}

func spellAsFlag(name option.Name) string {
	if flag, isIrregular := irregularFlags[name]; isIrregular {
		return flag
	}
	flag := []rune("--")
	for i, letter := range name {
		if i > 0 && unicode.IsUpper(letter) && unicode.IsLower(rune(name[i-1])) {
			flag = append(flag, '-')
		}
		flag = append(flag, letter)
	}
	return strings.ToLower(string(flag))
}
