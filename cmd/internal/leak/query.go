package leak

import "strings"

// CredentialsInQuery returns the parameters of a URL's query that hold a credential, as the URL spells them.
func CredentialsInQuery(address string) (parameters []string) {
	_, query, _ := strings.Cut(address, "?")
	for parameter := range strings.SplitSeq(query, "&") {
		if credentialInQuery(parameter, true) != "" {
			parameters = append(parameters, parameter)
		}
	}
	return parameters
}
