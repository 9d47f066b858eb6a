package help

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// ownTitle heads the flags that are in no group.
const ownTitle = "Flags"

// groups sort the flags that several commands share. A name has one meaning, and so one group.
var groups = []struct{ title, flags string }{
	{"Credentials", "header header-origin credential-origin oauth-client oauth-issuer oauth-scope oauth-resource " +
		"oauth-redirect oauth-port token-dir"},
	{"Trust", "valid-for max-signers did-doc spiffe-bundle spiffe-id sigstore-root at"},
	{"State and logs", "state grace log log-vkey log-policy proof"},
	{"Network", "dns all-routes offline map connect-to ca-cert allow-private timeout"},
}

func titles() []string {
	all := []string{ownTitle}
	for _, group := range groups {
		all = append(all, group.title)
	}
	return all
}

func titleOf(flag *pflag.Flag, isLong bool) string {
	for _, group := range groups {
		if isLong && slices.Contains(strings.Fields(group.flags), flag.Name) {
			return group.title
		}
	}
	return ownTitle
}

// legends explain the words that stand for a flag's value.
var legends = []struct{ word, meaning string }{
	{"DURATION", "DURATION is a span such as 30s, 15m, 12h or 14d."},
	{"TIME", "TIME is a date such as 2027-03-31, or an instant such as 2027-03-31T12:00:00Z."},
	{"REF", "REF is a PEM file, env://NAME, a KMS URI (awskms://, gcpkms://, azurekms://,\n" +
		"hashivault://, or a sigstore plugin's), or spiffe:// for the Workload API."},
	{"[ID=]", "With ID= in front, a value is for that entry or server alone."},
}

func legendOf(flags []*pflag.Flag) string {
	var lines []string
	for _, legend := range legends {
		usesWord := func(flag *pflag.Flag) bool {
			placeholder, _ := pflag.UnquoteUsage(flag)
			return strings.HasPrefix(placeholder, legend.word)
		}
		if slices.ContainsFunc(flags, usesWord) {
			lines = append(lines, legend.meaning)
		}
	}
	return strings.Join(lines, "\n")
}
