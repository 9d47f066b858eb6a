package lint

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/vincent-petithory/dataurl"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/verify"
)

// artifact checks what an entry holds or points to.
func (l *linter) artifact(ctx context.Context, out *list, at string, entry *verify.Entry) {
	e := entry.Claimed()
	if e.Data() != "" {
		out.inlineArtifact(at, e)
		return
	}
	if !origin.IsHTTPS(e.URL()) {
		return // reported with the entry's members
	}

	// The signed url of an unpinned entry is the server itself, and no card.
	isLive := entry.Authentic() && e.Digest() == ""
	typ := mediatype.Parse(e.Type())
	if isLive && typ.IsCard() {
		out.card(at+"/url", e, card.Live(typ, e.URL()), nil)
	}

	r := l.read(ctx, request{
		url:      e.URL(),
		typ:      e.Type(),
		digest:   e.Digest(),
		limit:    limit.Artifact,
		wantCard: typ.IsCard() && !isLive,
	})
	if r.err != nil {
		l.unreadable(out, at+"/url", r.err, e.Digest() != "", e.IsNested())
		return
	}
	if r.mediaType == mediatype.HTML && isJSON(typ) {
		out.add(urlHTML, at+"/url", "%s is served as HTML, but the entry's type is %s", e.URL(), e.Type())
	}
	if e.Digest() != "" && r.digest != e.Digest() {
		out.add(digestDrifted, at+"/digest", "%s has the digest %s, but the entry pins %s", e.URL(), r.digest, e.Digest())
		return // these bytes are not the entry's card
	}
	if r.hasCard {
		out.card(at+"/url", e, r.card, r.cardErr)
		out.placeholder(at+"/url", r.placeholder)
	}
}

func (l *list) inlineArtifact(at string, e *catalog.Entry) {
	if e.Digest() != "" {
		canonical, err := jsondoc.Value(e.Data()).Canonical()
		if err == nil && !e.Digest().Matches(canonical) {
			l.add(digestDrifted.withFix(signAgain), at+"/digest", `"data" no longer has the digest that the entry pins`)
			return
		}
	}
	if typ := mediatype.Parse(e.Type()); typ.IsCard() {
		c, err := card.Read(typ, []byte(e.Data()), "")
		l.card(at+"/data", e, c, err)
		l.placeholder(at+"/data", card.CheckVersions([]byte(e.Data())))
	}
}

// restricted are the statuses of a login, or of an endpoint that takes no plain GET.
var restricted = []int{
	http.StatusBadRequest, http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden,
	http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusUpgradeRequired, http.StatusTooManyRequests,
}

// unreadable reports a URL that gave no document. If it is needed, its entry
// does not verify without it.
func (l *linter) unreadable(out *list, at string, err error, needed, isManifest bool) {
	cause := err.Error()
	if isManifest {
		// Or else a vendor's outage would read as a vendor with nothing signed.
		cause = "the nested manifest is unavailable, so its entries and their signatures were not checked: " + cause
	}
	isRestricted := slices.Contains(restricted, fetch.StatusOf(err))
	switch {
	case isOffline(err) && !l.live:
		// A file is linted without its documents.
	case isOffline(err):
		out.add(unchecked, at, "%s", cause)
	case isRestricted && needed:
		out.add(urlRestricted.as(Error), at, "%s, so its digest cannot be checked", cause)
	case isRestricted:
		out.add(urlRestricted, at, "%s", cause)
	default:
		out.add(urlDead.withFix(problem.HintOf(err)), at, "%s", cause)
	}
}

func isOffline(err error) bool { return errors.Is(err, fetch.ErrNotMapped) }

func (l *linter) attestations(ctx context.Context, out *list, entryAt string, e *catalog.Entry) {
	for _, t := range trustManifests(entryAt, e) {
		for at, attestation := range t.each("attestations") {
			l.attestation(ctx, out, at, attestation)
		}
	}
}

// attestation compares an attestation's document with its digest and size.
func (l *linter) attestation(ctx context.Context, out *list, at string, v jsondoc.Value) {
	uri := v.Get("uri").Text()
	digest, _ := catalog.ParseDigest(v.Get("digest").Text()) // a malformed one is reported by its shape
	var r reading
	switch {
	case strings.HasPrefix(uri, "data:"):
		inline, err := dataurl.DecodeString(uri)
		if err != nil {
			const fix = "write it in padded base64, as ardsign attest does"
			out.add(urlInvalid.as(Warning).withFix(fix), at+"/uri", "the data: URI cannot be read: %v", err)
			return
		}
		hasher := digest.Hasher()
		_, _ = hasher.Write(inline.Data)
		r = reading{digest: hasher.Digest(), size: int64(len(inline.Data))}
	case origin.IsHTTPS(uri):
		r = l.read(ctx, request{url: uri, digest: digest, limit: limit.Attestation})
	default:
		return // reported with the trust manifest's members
	}

	size, sizeErr := strconv.ParseInt(string(v.Get("size")), 10, 64)
	switch {
	case r.err != nil:
		l.unreadable(out, at+"/uri", r.err, false, false)
	case digest == "":
		// Only its head was read.
	case r.digest != digest && r.isPage:
		out.add(urlRestricted, at+"/uri",
			"%s serves a page, such as a login, so consumers find the attestation unavailable", uri)
	case r.digest != digest:
		const fix = "attach the current document with ardsign attest and sign again, or restore the old one"
		out.add(digestDrifted.withFix(fix), at+"/digest",
			"the attestation has the digest %s, but %s is pinned", r.digest, digest)
	case sizeErr == nil && r.size > size:
		fix := "write " + strconv.FormatInt(r.size, 10) + ", and sign again"
		out.add(memberInvalid.withFix(fix), at+"/size", "the attestation is larger than its size, so consumers refuse it")
	}
}
