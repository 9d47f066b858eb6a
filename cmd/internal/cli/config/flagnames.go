package config

import (
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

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
	option.Origins:       "--header-origin",
	option.SPIFFEBundles: "--spiffe-bundle",
	option.SPIFFEIDs:     "--spiffe-id",
	option.TrustedRoot:   "--sigstore-root",
	option.Vars:          "--var",
	option.Witnesses:     "--log-policy",
}

// homes holds the command to name with a flag, for a user whose own command lacks
// it. It leaves out the options whose messages name the command themselves, as
// they must for a flag with several meanings, such as --force.
var homes = map[string][]option.Name{
	"ardsign add":    {option.EntryName, option.Type},
	"ardsign attest": {option.MediaType, option.Replace, option.URI, option.ValidUntil},
	"ardsign connect": {
		option.CallTimeout, option.Header, option.OAuthClient, option.OAuthIssuer, option.OAuthPort, option.OAuthRedirect,
		option.OAuthResource, option.OAuthScope, option.Origins,
	},
	"ardsign filter":  {option.TrustedRoot, option.Vars},
	"ardsign monitor": {option.Ignore},
	"ardsign release": {
		option.AssumeNewest, option.Chain, option.Key, option.LogKey, option.NewLog, option.Revert, option.SVID,
		option.Unpinned,
	},
	"ardsign search": {option.Context, option.Limit, option.Registry},
	"ardsign sign": {
		option.Contributor, option.DID, option.Formats, option.Issuer, option.Previous, option.ReleaseOnly, option.URL,
	},
	"ardsign verify": {
		option.AllowPrivate, option.AllowUnpinned, option.ConnectTo, option.DIDDocuments, option.DNSServer, option.Grace,
		option.Log, option.LogLocation, option.Maps, option.MaxSigners, option.Offline, option.SPIFFEBundles,
		option.SPIFFEIDs, option.Timeout, option.Witnesses,
	},
	"ardsign withdraw": {option.Reason, option.Version},
	"ardgate":          {option.Listen, option.PublicURL},
	"ardlog":           {option.Accept},
}

// SpellFor has all messages from now on name options as [FlagFor] does.
func SpellFor(cmd *cobra.Command) {
	option.SpellWith(func(name option.Name) string { return FlagFor(cmd, name) })
}

// FlagFor spells an option for the user of cmd: as its flag or, if cmd lacks
// that, as the flag of a command that has it.
func FlagFor(cmd *cobra.Command, name option.Name) string {
	flag := spellAsFlag(name)
	bare, _, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
	if cmd.Flags().Lookup(bare) != nil {
		return flag
	}
	for home, names := range homes {
		if slices.Contains(names, name) {
			return home + "'s " + flag
		}
	}
	return flag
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
