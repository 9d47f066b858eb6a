package sign

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// AttestOptions describe one attestation, and what to do with it.
type AttestOptions struct {
	// Entry is an identifier. Version picks one entry where several share it.
	Entry, Version string
	// Issuer is the DID or SPIFFE ID that makes the claim. Empty is the entry's publisher.
	Issuer string
	// Type says what is attested, such as "SOC2-Type2".
	Type string
	// URI is where the evidence is served: an https or a data: URI.
	URI string
	// MediaType is that of the evidence, and may be empty.
	MediaType string
	// Content is the evidence. If nil, URI is fetched.
	Content io.Reader
	// Inline stores Content, of up to 64 KiB, as a data: URI in place of URI.
	Inline bool
	// Replace also removes the issuer's other attestations of this Type.
	Replace bool
	// Remove removes the attestations of this Type, or only the one at URI.
	// It is an error if there is none.
	Remove bool
	// HTTPClient fetches URI. Nil is a client that refuses private addresses.
	HTTPClient *http.Client
}

// Attest pins an attestation and adds it to the issuer's trust manifests in one
// entry, in place of any with the same type and URI. It removes the signatures
// that this breaks, so [Manifest] comes next.
func Attest(ctx context.Context, m *catalog.Manifest, o AttestOptions) (Result, error) {
	if err := o.check(); err != nil {
		return Result{}, err
	}
	if o.Issuer == "" {
		domain, err := catalog.Publisher(o.Entry)
		if err != nil {
			return Result{}, problem.BadInput.Errorf("%s: %w", o.Entry, err)
		}
		o.Issuer = identity.DIDPrefix + domain
	}
	top, err := openScope(m, identity.Domain(o.Issuer))
	if err != nil {
		return Result{}, err
	}
	a := &attester{AttestOptions: o}
	if a.target, err = o.find(top); err != nil {
		return Result{}, err
	}
	if !o.Remove {
		if a.attestation, err = o.pin(ctx); err != nil {
			return Result{}, err
		}
	}
	result, err := top.render(ctx, a)
	if err != nil {
		return Result{}, err
	}
	result.Notes, result.Signer, result.Entries = a.notes, o.Issuer, 1
	return result, nil
}

func (o AttestOptions) check() error {
	if o.Issuer != "" && (!identity.IsSPIFFEPattern(o.Issuer) || strings.HasSuffix(o.Issuer, "*")) {
		if _, err := didweb.Domain(o.Issuer); err != nil {
			return err
		}
	}
	switch {
	case o.Entry == "" || o.Type == "":
		return problem.BadInput.Errorf("an attestation needs an entry and a type").WithHint("give --entry ID and --type TYPE")
	case o.Remove && (o.Content != nil || o.Inline || o.Replace):
		return problem.BadInput.Errorf("an attestation is removed by its type and URI alone").WithHint("leave out --file, --inline and --replace")
	case o.Remove:
	case o.Inline && (o.Content == nil || o.URI != ""):
		return problem.BadInput.Errorf("an inline attestation has content and no URI").WithHint("give --file FILE, and leave out --uri")
	case !o.Inline && !isHTTPS(o.URI) && !strings.HasPrefix(o.URI, "data:"):
		return problem.BadInput.Errorf("the attestation's URI %q is neither https nor data:", o.URI).
			WithHint("say where it will be served with --uri https://…, or embed a small file with --file FILE --inline")
	}
	return nil
}

func (o AttestOptions) find(top *scope) (*catalog.Entry, error) {
	all := slices.Collect(top.all())
	found := slices.DeleteFunc(slices.Clone(all), func(e *catalog.Entry) bool {
		return e.Identifier() != o.Entry || o.Version != "" && e.Version() != o.Version
	})
	switch len(found) {
	case 0:
		return nil, noSuchEntry(strings.TrimSpace(o.Entry+" "+o.Version), all)
	case 1:
		return found[0], nil
	}
	return nil, problem.BadInput.Errorf("%d entries have the identifier %s", len(found), o.Entry).WithHint("choose one with --version")
}

// pin returns the attestation as it will be written.
func (o AttestOptions) pin(ctx context.Context) (jsondoc.Value, error) {
	p, uri, err := o.read(ctx)
	if err != nil {
		return "", err
	}
	return p.apply(jsondoc.Absent.SetText("type", o.Type).SetText("uri", uri).SetText("mediaType", o.MediaType)), nil
}

func (o AttestOptions) read(ctx context.Context) (p pin, uri string, err error) {
	switch {
	case o.Inline:
		data, err := limit.Inline.ReadAll(o.Content)
		if err != nil {
			return pin{}, "", problem.BadInput.Errorf("the attestation: %w", err).WithHint("serve a large file, and give its --uri")
		}
		mediaType, _, _ := strings.Cut(cmp.Or(o.MediaType, "application/octet-stream"), ";")
		return pinBytes(data, ""), "data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(data), nil
	case o.Content != nil:
		h := catalog.Digest("").Hasher()
		size, err := limit.Attestation.Copy(h, o.Content)
		if err != nil {
			return pin{}, "", fmt.Errorf("the attestation: %w", err)
		}
		return pin{digest: h.Digest(), size: size}, o.URI, nil
	}
	if p, err = (&pinner{client: o.HTTPClient}).attestation(ctx, o.URI, ""); problem.KindOf(err) == problem.Unavailable {
		err = problem.Unavailable.Errorf("the attestation cannot be pinned: %w", err).WithHint("pin it from a copy with --file FILE")
	}
	return p, o.URI, err
}
