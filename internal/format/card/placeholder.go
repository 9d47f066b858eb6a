package card

import (
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

var (
	// variable matches what a shell or a template engine was meant to replace:
	// $V, ${V}, {{v}}, <v>, [v], %V%, @v@ and __V__.
	variable = lazy.Regexp(`[${}<\[%]\s*[A-Za-z_{(.]|@[A-Za-z_.]+@|__[A-Za-z_]+__`)
	// standIn matches the words that people and release tools write until they know the version.
	standIn = lazy.Regexp(`(?i)placeholder|(change|replace)[-_ ]?me` +
		`|^v?(([a-z]+[-_ ])*version([-_ ][a-z]+)*|todo|tbd|fixme|undefined|null|x\.y\.z|x\.x\.x|major\.minor\.patch)$` +
		`|^v?0\.0\.0-(development|semantic(ally)?-released?)$`)
)

// CheckVersion refuses a version that a build was meant to fill in.
func CheckVersion(version string) error {
	if variable().MatchString(version) || standIn().MatchString(version) {
		return placeholderError("the version", version)
	}
	return nil
}

// CheckVersions is [CheckVersion] for a card's own version and those of its
// packages. It has nothing to say of an artifact that is no card.
func CheckVersions(artifact []byte) error {
	root, _ := parse(artifact)
	for _, owner := range []jsondoc.Value{root, root.Get("serverInfo")} {
		if err := CheckVersion(owner.Get("version").Text()); err != nil {
			return err
		}
	}
	for p := range root.Get("packages").Elements() {
		if err := CheckVersion(p.Get("version").Text()); err != nil {
			return err
		}
		// An image has its version in its tag, and a bundle in its URL.
		if identifier := p.Get("identifier").Text(); unfilledReference().MatchString(identifier) {
			return placeholderError("the version in the package", identifier)
		}
	}
	return nil
}

// unfilledReference is narrower than variable, since a URL may hold a percent escape.
var unfilledReference = lazy.Regexp(`[${<]|[%@_:]VERSION\b|__VERSION__`)

func placeholderError(what, value string) error {
	return problem.BadInput.Errorf("%s %s is a placeholder", what, quote(value)).
		WithHint("write the real version there, such as 1.2.0, or run the build step that fills it in first")
}
