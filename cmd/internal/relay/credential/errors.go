package credential

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A providerError is an authorization server's refusal, or its outage.
type providerError struct {
	address string
	// status is 0 if nothing answered, or if the browser brought the answer.
	status int
	// code and description are the provider's own words.
	code, description string
	// unreached says why nothing answered.
	unreached string
	isOutage  bool
	// isPage says that the answer was no JSON object.
	isPage bool
}

func newProviderError(address string, status int, code, description string, secrets ...string) *providerError {
	// Some providers refuse a spent token with status 500.
	isRefusal := code == "invalid_grant" || code == "invalid_client"
	return &providerError{
		address:     address,
		status:      status,
		code:        text.Shorten(redact(code, secrets), 60),
		description: text.Shorten(redact(description, secrets), 300),
		isOutage:    isDown(status) && !isRefusal || code == "server_error" || code == "temporarily_unavailable",
	}
}

func isDown(status int) bool {
	isBusy := status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	return isBusy || status >= http.StatusInternalServerError && status != http.StatusNotImplemented
}

// unanswered returns the error for a request that got no whole answer.
func unanswered(address string, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // the wrapper quotes the query
	}
	if errors.Is(err, problem.ErrRefused) || limit.Is(err) {
		return fmt.Errorf("%s: %w", shownURL(address), err)
	}
	return &providerError{address: address, unreached: origin.HideQueries(err.Error()), isOutage: true}
}

func (e *providerError) Error() string {
	message := shownURL(e.address)
	switch {
	case e.unreached != "":
		message += " gave no answer: " + e.unreached
	case e.status != 0:
		message += fmt.Sprintf(" answered with status %d", e.status)
	default:
		message += " declined the sign-in"
	}
	if e.isOutage {
		message = "the OAuth provider is unavailable: " + message
	}
	return message + quoted(e.code, e.description)
}

// mentions reports whether the provider's words hold a word in lower case.
func (e *providerError) mentions(word string) bool {
	return strings.Contains(strings.ToLower(e.code+" "+e.description), word)
}

// isFinal reports whether a refusal is of the grant or the client itself, and not of how it was asked for.
func (e *providerError) isFinal() bool {
	return e.code == "invalid_client" || e.code == "invalid_grant" && !e.mentions("resource")
}

func isOutage(err error) bool {
	e, ok := errors.AsType[*providerError](err)
	return ok && e.isOutage
}

// refusalOf returns the provider's refusal in err, or nil.
func refusalOf(err error) *providerError {
	if e, ok := errors.AsType[*providerError](err); ok && !e.isOutage {
		return e
	}
	return nil
}

// quoted returns another party's words as the end of a message.
func quoted(words ...string) string {
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	if len(words) == 0 {
		return ""
	}
	return fmt.Sprintf(": %q", strings.Join(words, ": "))
}

// redact drops the secrets from a text, and each word that holds the start or the end of one.
func redact(said string, secrets []string) string {
	const telling = 8 // bytes
	var pieces []string
	for _, secret := range secrets {
		if secret == "" {
			continue
		}
		for _, spelled := range []string{secret, url.QueryEscape(secret)} {
			said = strings.ReplaceAll(said, spelled, "…")
			n := min(telling, len(spelled))
			pieces = append(pieces, spelled[:n], spelled[len(spelled)-n:])
		}
	}
	words := strings.Fields(said)
	for i, word := range words {
		if slices.ContainsFunc(pieces, func(piece string) bool { return strings.Contains(word, piece) }) {
			words[i] = "…"
		}
	}
	return strings.Join(words, " ")
}

// shownURL spells a URL that a server chose, for a message.
func shownURL(address string) string {
	return text.Safe(text.Shorten(origin.WithoutQuery(address), 200))
}

var plainURL = lazy.Regexp(`^https?://[\w.:/%-]{1,200}$`)

// asArgument spells a URL for a command that a person may paste. The word URL stands
// for one that has a query, or that a shell would read as more than text.
func asArgument(address string) string {
	if plainURL().MatchString(address) {
		return address
	}
	return "URL"
}
