package discover

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

var (
	errHTML = problem.Unavailable.Errorf("%w", fetch.ErrHTML).
		WithHint("the site seems to answer every path with HTML; "+
			"deploy the manifest at %s, and exempt that path from the catch-all", ARDPath)
	errNoEntries = problem.Unavailable.Errorf(`JSON with no "entries"`).
			WithHint(`a manifest lists its resources in an "entries" array`)
)

// A miss is one cause for which some places gave no manifest.
type miss struct {
	places []string
	cause  error
}

type misses []miss

func (m *misses) add(place string, cause error) {
	place = text.Shorten(place, 300)
	if i := slices.IndexFunc(*m, func(x miss) bool { return sameCause(x.cause, cause) }); i >= 0 {
		(*m)[i].places = append((*m)[i].places, place)
		return
	}
	*m = append(*m, miss{[]string{place}, cause})
}

// localPort finds this machine's port in a network error. Each connection has another.
var localPort = lazy.Regexp(`:[0-9]+->`)

func sameCause(a, b error) bool {
	return localPort().ReplaceAllString(a.Error(), "") == localPort().ReplaceAllString(b.Error(), "")
}

// explain names each cause once, after a headline. The error wraps them all, and has the first hint among them.
func (m misses) explain(domain, headline, otherHint string) error {
	var hint string
	var formats []string
	args := []any{headline}
	for _, x := range m {
		places := make([]string, len(x.places))
		for i, place := range x.places {
			places[i] = place
			if path, ok := strings.CutPrefix(place, "https://"+domain+"/"); ok {
				places[i] = "/" + path
			}
		}
		formats = append(formats, "%w")
		args = append(args, fmt.Errorf("%s: %w", strings.Join(places, ", "), x.cause))
		if hint == "" || errors.Is(x.cause, errHTML) {
			hint = problem.HintOf(x.cause)
		}
	}
	return problem.Unavailable.Errorf("%s: "+strings.Join(formats, "; "), args...).
		WithHint("%s", cmp.Or(hint, otherHint))
}

// bare strips from an error of package fetch the URL that it starts with.
func bare(err error) error {
	if cause := errors.Unwrap(errors.Unwrap(err)); cause != nil {
		return cause
	}
	return err
}

// ErrNoManifest matches the error for a domain that has answered on every route
// that it has no manifest, or that does not exist.
var ErrNoManifest = errors.New("the domain has no manifest")

type noManifest struct{ error }

func (n noManifest) Unwrap() []error { return []error{n.error, ErrNoManifest} }

func (s *search) noteSilence(err error) {
	if s.silence == nil && isTransient(err) && !fetch.IsNoSuchHost(err) {
		s.silence = err
	}
}

// whyNotFound tells a site that is down from one that has no manifest.
func (s *search) whyNotFound() error {
	if s.silence == nil {
		hint := "a publisher serves its manifest at " + s.origin + ARDPath
		return noManifest{s.misses.explain(s.domain, "no manifest found for "+s.domain, hint)}
	}
	headline := "the site of " + s.domain + " cannot be read"
	if status := fetch.StatusOf(s.silence); status != 0 {
		headline = fmt.Sprintf("the site of %s answers %d", s.domain, status)
	}
	return s.misses.explain(s.domain, headline, "")
}
