package audit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A site is what one host serves now. It holds no parsed manifest, since the
// sites of all hosts are kept until the pass ends.
type site struct {
	served []*served
	// landing is the series of the URL that discovery led to.
	landing string
	// answers holds what became of the request for each series that was asked for.
	answers map[string]answer
	// authorized holds the thumbprints in the DID document, if that was read.
	authorized []string
	// logged holds the thumbprints in the host's newest record, before any that the visit added.
	logged []string

	alertList
	failures []error
}

type answer int

const (
	notAsked answer = iota
	isManifest
	isAbsent
	isPage // an HTML page, which sites serve in an outage and some for any unknown path
	isFailure
)

// A served describes the manifest that is served at one URL.
type served struct {
	url string
	// named is the URL that the manifest names for itself, or "".
	named  string
	digest catalog.Digest
	// otherLog is set if the host keeps the log that is monitored, and the manifest names another.
	otherLog *claims.NamedLog
	// text is the digest of the bytes as they were served.
	text catalog.Digest

	// The other fields are about the manifest's artifacts, and are empty for a second copy.
	entries    int                 // nested ones too
	endpoints  map[string][]string // origins, by identifier
	mismatches alertList
	failures   []error
}

// A visit reads one host's site.
type visit struct {
	*monitor
	hostPass *hostPass
	*site
	identity identityCheck
	// inMirror is set while the host's twin is read. Its manifest is not recorded, or
	// the two manifests of one series would each be recorded again on every pass.
	inMirror bool
	// small counts the memory of a visit that runs beside others. It is nil for
	// a large site, which is visited alone.
	small *fetch.Run
}

// siteWorkers bounds the domains that are visited at once.
const siteWorkers = 32

// visitAll reads every site. Work on a manifest can take many times its size in
// memory, so the sites that turn out to be large are read afterwards, one at a time.
func (m *monitor) visitAll(ctx context.Context, run *fetch.Run) {
	m.observed = semaphore.NewWeighted(limit.ObservedPerPass.Max)
	parallel.Each(len(m.hostPasses), siteWorkers, func(i int) {
		ctx, small, finish := run.SmallSource(ctx)
		defer finish()
		s := m.visit(ctx, m.hostPasses[i], small)
		if !errors.Is(context.Cause(ctx), fetch.ErrLarge) {
			m.hostPasses[i].site = s
		}
	})
	// Large sites get the room for observations anew, so that they crowd out no ordinary site.
	m.observed = semaphore.NewWeighted(limit.ObservedPerPass.Max)
	for _, w := range m.hostPasses {
		if w.site == nil {
			ctx, _ := run.Source(ctx)
			w.site = m.visit(ctx, w, nil)
		}
	}
}

func (m *monitor) visit(ctx context.Context, w *hostPass, small *fetch.Run) *site {
	v := &visit{monitor: m, hostPass: w, small: small}
	v.site = &site{answers: map[string]answer{}, alertList: alertList{host: w.name}}
	if newest := w.known().newest(); newest != nil {
		v.logged = newest.Authorized
	}
	v.run(ctx)
	return v.site
}

// known returns what the host's records have shown so far.
func (w *hostPass) known() *baseline {
	if w.Publisher == nil {
		return new(baseline)
	}
	return w.Publisher.all()
}

// entryWeight is the number of bytes that an entry counts for, beside its text.
const entryWeight = 256

// hold counts bytes that the visit keeps. It fails, and the visit's context
// ends, if they make a small site a large one.
func (v *visit) hold(n int) error {
	if v.small == nil {
		return nil
	}
	return v.small.Hold(int64(n))
}

// run reads the manifest that discovery finds, and whatever the host serves at
// both well-known paths and at the URLs of its releases.
func (v *visit) run(ctx context.Context) {
	reachable := v.discover(ctx)
	// Discovery has asked for both paths, and says why they gave nothing.
	for _, path := range []string{discover.ARDPath, discover.AICatalogPath} {
		url := "https://" + v.host + path
		if reachable {
			v.fetch(ctx, url)
		} else {
			v.answers[seriesOf(v.host, url)] = isFailure
		}
	}
	discoveryFailures := len(v.failures)
	visited := map[string]bool{}
	onSite := "https://" + origin.Site(v.host) + "/"
	for _, l := range slices.Backward(v.hostPass.Leaves) {
		if !l.isRelease() || visited[l.series()] || !strings.HasPrefix(l.series(), onSite) {
			continue
		}
		visited[l.series()] = true
		isOnTwin := l.Leaf.URL != "" && !strings.HasPrefix(origin.URL(l.Leaf.URL), "https://"+v.host+"/")
		if isOnTwin && reachable && v.answers[l.series()] != notAsked {
			v.fetchMirror(ctx, l.Leaf.URL)
		} else {
			v.fetch(ctx, l.Leaf.URL)
		}
	}
	if !reachable {
		v.failures = v.failures[:discoveryFailures] // one cause is enough for a site that is down
	}
}

// discover reports whether the domain led to something that is meant as a manifest.
func (v *visit) discover(ctx context.Context) bool {
	found, err := discover.Domain(ctx, v.opts.HTTPClient, v.host, discover.Options{})
	if err != nil && problem.KindOf(err) == problem.BadInput {
		v.raiseUnreadable(err)
		return true
	}
	if err != nil {
		v.failures = append(v.failures, err)
		return false
	}
	found.Release() // hold counts it from here on
	v.landing = seriesOf(v.host, found.URL)
	if v.hold(len(found.Manifest.Text())) == nil {
		v.add(ctx, found.URL, found.Manifest)
	}
	return true
}

// raiseUnreadable raises an alert for a body that is meant as a manifest and
// cannot be parsed, since a laxer reader may accept it.
func (v *visit) raiseUnreadable(err error) {
	v.raise(Unlogged, "what is served cannot be read, and so is no logged release: %s", err.Error())
}

// fetch asks for the manifest of a series, once.
func (v *visit) fetch(ctx context.Context, url string) {
	asked := seriesOf(v.host, url)
	if v.answers[asked] != notAsked {
		return
	}
	v.answers[asked] = isAbsent
	var m *catalog.Manifest
	request := fetch.Request{URL: url, Limit: limit.Manifest, Accept: discover.Accept, RefuseHTML: true}
	err := fetch.Use(ctx, v.opts.HTTPClient, request, func(data []byte, _ *fetch.Response) error {
		if v.addCopy(url, catalog.Sum(data)) {
			return nil
		}
		if err := v.hold(len(data)); err != nil {
			return err
		}
		var err error
		m, err = catalog.Parse(data)
		if err != nil && discover.IsMeantAsManifest(data) {
			v.answers[asked] = isFailure
			v.raiseUnreadable(fmt.Errorf("%s: %w", url, err))
		}
		return nil
	})
	switch {
	case m != nil:
		v.add(ctx, url, m)
	case err == nil, isMissing(err):
	case errors.Is(err, fetch.ErrHTML):
		v.answers[asked] = isPage
	case limit.Manifest.Met(err):
		v.answers[asked] = isFailure
		v.raiseUnreadable(err)
	default:
		v.answers[asked] = isFailure
		v.failures = append(v.failures, err)
	}
}

// fetchMirror asks the host's twin for a series that the host itself has answered
// for. The host's answer stands, and a failure of the twin is ignored: only
// a manifest that it should not serve counts.
func (v *visit) fetchMirror(ctx context.Context, url string) {
	asked := seriesOf(v.host, url)
	ownAnswer, failures := v.answers[asked], len(v.failures)
	v.answers[asked] = notAsked
	v.inMirror = true
	v.fetch(ctx, url)
	v.inMirror = false
	v.answers[asked] = ownAnswer
	v.failures = v.failures[:failures]
}

// isMissing reports whether err means that there is no such file. Object stores
// answer 401 or 403 for a path that they do not have.
func isMissing(err error) bool {
	status := fetch.StatusOf(err)
	return fetch.IsNotFound(err) || status == http.StatusForbidden || status == http.StatusUnauthorized
}

// addCopy reports whether url serves the same bytes as another URL, as both
// well-known paths often do. They need no second check.
func (v *visit) addCopy(url string, text catalog.Digest) bool {
	for _, original := range v.served {
		if original.text == text {
			v.answers[seriesOf(v.host, url)] = isManifest
			v.served = append(v.served, &served{url: url, named: original.named, digest: original.digest})
			return true
		}
	}
	return false
}

// add notes a served manifest, and makes every check that needs the manifest itself.
func (v *visit) add(ctx context.Context, url string, m *catalog.Manifest) {
	if v.hold(entryWeight*len(m.Entries())) != nil {
		return
	}
	v.answers[seriesOf(v.host, url)] = isManifest
	digest, err := m.Digest()
	if err != nil {
		v.raiseUnreadable(fmt.Errorf("%s: %w", url, err))
		return
	}
	isCopy := slices.ContainsFunc(v.served, func(s *served) bool { return s.digest == digest })
	s := &served{url: url, digest: digest, text: catalog.Sum([]byte(m.Text())), mismatches: alertList{host: v.host}}
	// No release has a longer URL. Without the clone, s would keep the manifest in memory.
	s.named = strings.Clone(text.Shorten(claims.ManifestURL(m), int(limit.LogURL.Max)))
	s.otherLog = v.otherLogIn(m)
	v.served = append(v.served, s)

	keysErr := v.checkSignatures(ctx, s, m)
	if isCopy {
		return
	}
	fetched := v.inspect(ctx, s, m)
	if ctx.Err() != nil || v.inMirror || !v.needsObservation(s, fetched) {
		return
	}
	// An observation without its signer's keys could never be verified, and an
	// unchanged manifest is not observed again. So recording waits for the keys.
	err = keysErr
	if err == nil {
		err = v.observe(ctx, s, m, fetched)
	}
	if err != nil {
		v.failures = append(v.failures, problem.Unavailable.Errorf("%s was not recorded: %w", url, err))
	}
}
