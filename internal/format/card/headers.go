package card

import (
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// requiredHeaders returns the names of the headers that a remote cannot do
// without. Their values are never read: what a card offers there could only
// make a client send something of the user's.
func requiredHeaders(details jsondoc.Value) []string {
	var names []string
	for header := range details.Get("headers").Elements() {
		required := isRequired(header)
		for _, variable := range header.Get("variables").Members() {
			required = required || isRequired(variable)
		}
		if required {
			names = append(names, header.Get("name").Text())
		}
	}
	return names
}

func isRequired(input jsondoc.Value) bool {
	return input.Get("isRequired").IsTrue() || input.Get("is_required").IsTrue() || input.Get("required").IsTrue()
}

// authenticationHeaders returns the header that a card of the first draft asks
// for in its authentication. With OAuth there is none, since a client signs in
// by itself.
func authenticationHeaders(root jsondoc.Value) []string {
	authentication := root.Get("authentication")
	if authentication == jsondoc.Absent {
		authentication = root.Get("auth")
	}
	if authentication.Get("required") == "false" {
		return nil
	}
	if name := firstText(authentication, "header", "headerName"); name != "" {
		return []string{name}
	}

	bearer := false
	for _, scheme := range append(authentication.Get("schemes").Texts(), authentication.Get("type").Text()) {
		scheme = strings.ToLower(scheme)
		if strings.HasPrefix(scheme, "oauth") {
			return nil
		}
		bearer = bearer || scheme == "bearer"
	}
	if bearer {
		return []string{"Authorization"}
	}
	return nil
}

// headerNames keeps each name once, and drops what no client could send.
func headerNames(names []string) []string {
	seen := map[string]bool{}
	names = slices.DeleteFunc(names, func(name string) bool {
		repeated := seen[strings.ToLower(name)]
		seen[strings.ToLower(name)] = true
		return repeated || !httpguts.ValidHeaderFieldName(name)
	})
	if len(names) == 0 {
		return nil
	}
	return names
}
