package sign

import (
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/tree"
)

// AttestOptions describe one attestation, and what to do with it.
type AttestOptions struct {
	// Entry is an identifier. Version picks one entry where several share it.
	Entry, Version string
	// Entries are further identifiers.
	Entries []string
	// All takes the place of identifiers. It stands for every entry that the
	// issuer publishes or, for an assessor who publishes none, every entry.
	All bool
	// Issuer is the DID or SPIFFE ID that makes the claim. Empty is the entry's publisher.
	Issuer string
	// Type says what is attested, such as "SOC2-Type2".
	Type string
	// URI is where the evidence is served: an https or a data: URI. Without one, Content is
	// pinned by its digest alone, in place of the last such report of its Type.
	URI string
	// MediaType is that of the evidence, and may be empty.
	MediaType string
	// ValidUntil, if set, is when the attestation stops counting.
	ValidUntil time.Time
	// Content is the evidence. If nil, URI is fetched.
	Content io.Reader
	// Inline stores Content, of up to 64 KiB, as a data: URI in place of URI.
	Inline bool
	// Statement is an assessor's statement about the publisher, as [Endorse] returns it. It gives
	// the type, the content and the end, and takes the place of that assessor's last one of its type.
	Statement string
	// Replace also removes the issuer's other attestations of this Type. A tool
	// list, of type "MCP-Tools", always does.
	Replace bool
	// Remove removes the attestations of this Type, or only the one at URI.
	// It is an error if there is none.
	Remove bool
	// HTTPClient fetches URI, and the artifact that an SBOM or provenance is about.
	// Nil is a client that refuses private addresses.
	HTTPClient *http.Client
	// Resolver finds the DID document of a Statement's assessor. Nil resolves with HTTPClient.
	Resolver *didweb.Resolver
	// Now is the clock. Nil is [time.Now].
	Now func() time.Time
}

// Attest pins an attestation once, and adds it to the issuer's trust manifests in
// each entry named, in place of any with the same type and URI. It removes the
// signatures that this breaks, so [Manifest] comes next.
func Attest(ctx context.Context, m *catalog.Manifest, o AttestOptions) (Result, error) {
	identifiers := o.Entries
	if o.Entry != "" {
		identifiers = append([]string{o.Entry}, identifiers...)
	}
	if o.All && len(identifiers) > 0 {
		return Result{}, problem.BadInput.Errorf("an attestation is for all entries or for named ones, not both")
	}
	namesNoEntry := !o.All && len(identifiers) == 0 || slices.Contains(identifiers, "")
	if o.Type == "" && o.Statement == "" || namesNoEntry {
		return Result{}, problem.BadInput.Errorf("an attestation needs an entry and a type").
			WithHint("give %s ID and %s TYPE", option.Entry, option.Type)
	}
	if err := o.check(); err != nil {
		return Result{}, err
	}
	if o.Issuer == "" {
		domain, err := publisherOf(m, identifiers)
		if err != nil {
			return Result{}, err
		}
		o.Issuer = identity.DIDPrefix + domain
	}

	top, err := openScope(m, identity.Domain(o.Issuer))
	if err != nil {
		return Result{}, err
	}
	a := &attester{AttestOptions: o, pins: pinner{client: o.HTTPClient}}
	a.targets, err = o.find(top, identifiers)
	if err != nil {
		return Result{}, err
	}
	if o.Statement != "" {
		if err := a.useStatement(ctx); err != nil {
			return Result{}, err
		}
	}
	if !o.Remove {
		a.attestation, err = a.pin(ctx)
		if err != nil {
			return Result{}, err
		}
	}

	result, err := render(ctx, top, a)
	if err != nil {
		return Result{}, err
	}
	if o.Remove && a.done == 0 {
		return Result{}, a.nothingToRemove()
	}
	result.Notes = a.notes
	result.Signer = o.Issuer
	result.Entries = a.done
	return result, nil
}

func (o AttestOptions) check() error {
	isWorkload := identity.IsSPIFFEPattern(o.Issuer) && !strings.HasSuffix(o.Issuer, "*")
	if o.Issuer != "" && !isWorkload {
		if err := identity.CheckDID(o.Issuer); err != nil {
			return err
		}
	}
	switch {
	case o.Statement != "" && o.Remove:
		return problem.BadInput.Errorf("a statement is removed by its type and URI alone")
	case o.Statement != "" && (o.Content != nil || o.Inline || o.URI != "" || o.MediaType != "" || !o.ValidUntil.IsZero()):
		return problem.BadInput.Errorf("a statement is attached as it is, and says itself when it ends").
			WithHint("leave out %s, %s, %s, %s and %s",
				option.URI, option.Content, option.Inline, option.MediaType, option.ValidUntil)
	case o.Remove && (o.Content != nil || o.Inline || o.Replace || !o.ValidUntil.IsZero()):
		return problem.BadInput.Errorf("an attestation is removed by its type and URI alone").
			WithHint("leave out %s, %s, %s and %s",
				option.Content, option.Inline, option.Replace, option.ValidUntil)
	case o.Remove, o.Statement != "":
		return nil
	case o.isPrivate() && claims.DescribesArtifact(o.Type):
		return problem.BadInput.Errorf("the type %s describes an artifact, so consumers must be able to read it", o.Type).
			WithHint("say where it will be served with %s https://…, or embed it with %s", option.URI, option.Inline)
	case o.isPrivate():
		return nil
	case o.Inline && (o.Content == nil || o.URI != ""):
		return problem.BadInput.Errorf("an inline attestation has content and no URI").
			WithHint("give %s FILE, and leave out %s", option.Content, option.URI)
	case !o.Inline && !origin.IsHTTPS(o.URI) && !strings.HasPrefix(o.URI, "data:"):
		return problem.BadInput.Errorf("the attestation's URI %q is neither https nor data:", o.URI).
			WithHint("say where it will be served with %s https://…, or give %s FILE: "+
				"alone for a report that is not public, or with %s to embed it",
				option.URI, option.Content, option.Inline)
	}
	return nil
}

// isPrivate reports whether the evidence is served nowhere.
func (o AttestOptions) isPrivate() bool { return o.Content != nil && o.URI == "" && !o.Inline }

// publisherOf returns the one domain that publishes the identifiers or, if there are none, m.
func publisherOf(m *catalog.Manifest, identifiers []string) (string, error) {
	if len(identifiers) == 0 {
		if host := identity.Domain(m.Host()); host != "" {
			return host, nil
		}
		for _, e := range m.Entries() {
			identifiers = append(identifiers, e.Identifier())
		}
	}
	var domains []string
	for _, id := range identifiers {
		domain, err := catalog.Publisher(id)
		if err != nil {
			return "", problem.BadInput.Errorf("%s: %w", id, err)
		}
		domains = append(domains, domain)
	}
	domains = slices.Compact(domains)
	if len(domains) != 1 {
		return "", problem.BadInput.Errorf("the entries do not have one publisher, so nothing says who makes the claim").
			WithHint("give %s did:web:DOMAIN", option.Issuer)
	}
	return domains[0], nil
}

// find returns the entries that are to be edited.
func (o AttestOptions) find(top *tree.Document, identifiers []string) (map[*catalog.Entry]bool, error) {
	all := top.AllEntries()
	byIdentifier := map[string][]*catalog.Entry{}
	own, others := map[*catalog.Entry]bool{}, map[*catalog.Entry]bool{}
	for _, e := range all {
		if o.Version != "" && e.Version() != o.Version {
			continue
		}
		byIdentifier[e.Identifier()] = append(byIdentifier[e.Identifier()], e)
		if e.Publisher() == identity.Domain(o.Issuer) {
			own[e] = true
		} else if e.Publisher() != "" {
			others[e] = true
		}
	}

	if len(identifiers) == 0 {
		isPublisher := slices.ContainsFunc(all, func(e *catalog.Entry) bool {
			return e.Publisher() == identity.Domain(o.Issuer)
		})
		switch {
		case len(own) > 0:
			return own, nil
		case len(others) > 0 && !isPublisher:
			return others, nil
		}
		return nil, problem.BadInput.Errorf("there is no entry that can be added to")
	}

	named := map[*catalog.Entry]bool{}
	for _, id := range identifiers {
		found := byIdentifier[id]
		if len(found) == 0 {
			return nil, noSuchEntry(strings.TrimSpace(id+" "+o.Version), all)
		}
		if len(found) > 1 {
			return nil, problem.BadInput.Errorf("%d entries have the identifier %s", len(found), id).
				WithHint("choose one with %s", option.Version)
		}
		named[found[0]] = true
	}
	return named, nil
}

// pin returns the attestation as it will be written.
func (o AttestOptions) pin(ctx context.Context) (jsondoc.Value, error) {
	p, uri, err := o.read(ctx)
	if err != nil {
		return "", err
	}
	// This attestation may replace one at the same URI, so a server's page never counts as the first.
	if err := p.checkPage(uri, o.MediaType, false); err != nil {
		return "", problem.Refused.Errorf("the attestation: %w", err).
			WithHint("%s, or pin a true copy with %s FILE%s",
				serveTheDocument, option.Content, p.page.adviseType(option.MediaType.String()))
	}
	attestation := jsondoc.Absent.SetText("type", o.Type).SetText("uri", uri).SetText("mediaType", o.MediaType)
	attestation = p.apply(attestation)
	if o.isPrivate() {
		attestation = attestation.Without("size") // which only bounds a download
	}
	if !o.ValidUntil.IsZero() {
		attestation = attestation.SetText("validUntil", o.ValidUntil.UTC().Format(time.RFC3339))
	}
	return attestation, nil
}

func (o AttestOptions) read(ctx context.Context) (p pin, uri string, err error) {
	if o.Inline {
		data, err := limit.Inline.ReadAll(o.Content)
		if err != nil {
			return pin{}, "", problem.BadInput.Errorf("the attestation: %w", err).
				WithHint("serve a large file, and give its %s", option.URI)
		}
		mediaType, _, _ := strings.Cut(cmp.Or(o.MediaType, "application/octet-stream"), ";")
		return pinBytes(data, ""), "data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(data), nil
	}

	if o.isPrivate() {
		p, err = pinReport(o.Content)
		return p, claims.PrivateURI(p.digest), err
	}
	if o.Content != nil {
		p, err = pinCopy(o.Content)
		return p, o.URI, err
	}

	pins := pinner{client: o.HTTPClient}
	p, err = pins.attestation(ctx, o.URI, "")
	if problem.KindOf(err) == problem.Unavailable {
		err = problem.Unavailable.Errorf("the attestation cannot be pinned: %w", err).
			WithHint("pin it from a copy with %s FILE", option.Content)
	}
	return p, o.URI, err
}
