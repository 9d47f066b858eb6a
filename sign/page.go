package sign

import (
	"net/http"
	"net/url"
	"path"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A page says whether some bytes are HTML, and how much they look like a sign-in.
type page int

const (
	noPage page = iota
	plainPage
	// likelySignIn has a password field or a sign-in's title, as some other pages do.
	likelySignIn
	// signIn is what a server sent in place of what it was asked for.
	signIn
)

const signInWords = `sign[ _-]?(in|on)|log[ _-]?(in|on)|sso`

// longestDemand bounds an answer that has no markup, and only tells its reader to sign in.
const longestDemand = 512

var (
	signInDemand = lazy.Regexp(`(?i)\b(` + signInWords + `|unauthori[sz]ed)\b`)
	prologue     = lazy.Regexp(`(?s)^(\x{feff}|\s|<\?.*?\?>|<!--.*?-->)*`)
	// pageStart leaves out the tags that Markdown may start with, such as <div> and <p>.
	pageStart     = lazy.Regexp(`(?i)^<(!doctype\s+html|html|head|body|title|meta|script|form)[\s>]`)
	passwordField = lazy.Regexp(`(?i)<input\s[^>]*type=["']?password`)
	signInTitle   = lazy.Regexp(`(?i)<(title|h1|body)[^>]*>[^<]*\b(` + signInWords + `)\b`)
	signInAddress = lazy.Regexp(`(?i)[/._-](` + signInWords +
		`|o?auth[0-9]?|authorize|authenticate|saml2?|idp|sessions?/new|accounts\.\w+)([/._-]|$)`)

	pageEnding     = lazy.Regexp(`(?i)^\.[sx]?html?$`)
	documentEnding = lazy.Regexp(
		`(?i)^\.(pdf|jsonl?|xml|ya?ml|txt|md|csv|zip|t?gz|tar|spdx|cdx|sig|sigstore|jw[st]|pem|docx?|xlsx?|png|jpe?g|svg)$`)
)

// A bodyStart keeps as much of a body as tells whether it is a page.
type bodyStart []byte

func (s *bodyStart) Write(p []byte) (int, error) {
	room := int(limit.PageStart.Max) - len(*s)
	*s = append(*s, p[:min(len(p), room)]...)
	return len(p), nil
}

// readPage judges bytes by their start.
func readPage(start []byte, isServedAsHTML bool) page {
	start = start[len(prologue().Find(start)):]
	isFragment := isServedAsHTML && mediatype.Parse(http.DetectContentType(start)) == mediatype.HTML
	switch {
	case !isFragment && !pageStart().Match(start):
		return noPage
	case passwordField().Match(start), signInTitle().Match(start):
		return likelySignIn
	}
	return plainPage
}

// readServedPage judges the answer to a request for asked.
func readServedPage(start []byte, asked *url.URL, resp *fetch.Response) page {
	isServedAsHTML := mediatype.Parse(resp.Header.Get("Content-Type")) == mediatype.HTML
	found := readPage(start, isServedAsHTML)
	isDemand := len(start) == 0 || len(start) < longestDemand && signInDemand().Match(start)
	if found == noPage && isServedAsHTML && isDemand && !resp.Local {
		return signIn
	}
	if found == noPage || resp.Local {
		return found
	}
	final, err := url.Parse(resp.URL)
	if err != nil {
		return found
	}
	isSentToSignIn := isSignInAddress(final) && !isSignInAddress(asked)
	isSignInForm := passwordField().Match(start) && signInTitle().Match(start)
	isSentToForm := found == likelySignIn && path.Base(final.Path) != path.Base(asked.Path)
	if isSentToSignIn || isSignInForm || isSentToForm {
		return signIn
	}
	return found
}

func isSignInAddress(u *url.URL) bool { return signInAddress().MatchString("/" + u.Host + u.Path) }

// checkPage refuses an HTML page that stands where another document should.
// The document's media type, and failing that its URI, says whether it is a page.
// If neither does, isFirst lets a server's page pass: no other document was there before.
func (p pin) checkPage(uri, mediaType string, isFirst bool) error {
	name := origin.WithoutQuery(uri)
	if !origin.IsHTTPS(uri) {
		name = "its content"
	}
	declared := mediatype.Parse(mediaType)
	ending := endingOf(uri)
	switch {
	case p.page == noPage:
		return nil
	case p.page == signIn:
		return problem.Refused.Errorf("%s leads to a sign-in page", name)
	case declared == mediatype.HTML, declared == "application/xhtml+xml":
		return nil
	case declared != "" && declared != "application/octet-stream":
		return problem.Refused.Errorf("%s is an HTML page, and not %s", name, declared)
	case pageEnding().MatchString(ending):
		return nil
	case documentEnding().MatchString(ending):
		return problem.Refused.Errorf("%s is an HTML page, and not a %s file", name, ending)
	case p.page == likelySignIn:
		return problem.Refused.Errorf("%s looks like a sign-in page", name)
	case p.local, isFirst:
		return nil
	}
	return problem.Refused.Errorf("%s is an HTML page, and nothing says that it should be", name)
}

// adviseType returns the end of a hint that names the setting which admits a true web page. None admits a sign-in.
func (p page) adviseType(setting string) string {
	if p == signIn {
		return ""
	}
	return "; if it is meant to be a web page, give " + setting + " text/html"
}

func endingOf(uri string) string {
	u, err := url.Parse(uri)
	if err != nil {
		return ""
	}
	return path.Ext(u.Path)
}
