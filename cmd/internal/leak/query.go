package leak

import "strings"

// minTellingValue is the length from which a credential is not met by chance in other text.
const minTellingValue = 12

// CredentialsInQuery returns the credentials in a URL's query, as the URL spells them. A short one comes with its name.
func CredentialsInQuery(address string) (credentials []string) {
	_, query, _ := strings.Cut(address, "?")
	for parameter := range strings.SplitSeq(query, "&") {
		if credentialInQuery(parameter, true) == "" {
			continue
		}
		if _, value, _ := strings.Cut(parameter, "="); len(value) >= minTellingValue {
			parameter = value
		}
		credentials = append(credentials, parameter)
	}
	return credentials
}
