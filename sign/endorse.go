package sign

import (
	"cmp"
	"context"
	"crypto"
	"io"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/format/statement"
)

// EndorseOptions describe an assessor's statement. All but Resolver and Now are required.
type EndorseOptions struct {
	// Key is a P-256 key of DID, the assessor's root did:web.
	Key crypto.Signer
	DID string
	// Publisher is the domain that was assessed, as its identifiers have it.
	Publisher string
	// Type says what Report is, such as "SOC2-Type2". Only its digest goes into the statement.
	Type   string
	Report io.Reader
	// ValidUntil is at most 400 days ahead.
	ValidUntil time.Time

	// Resolver finds the assessor's DID document. Nil resolves with a client that refuses private addresses.
	Resolver *didweb.Resolver
	// Now is the clock. Nil is [time.Now].
	Now func() time.Time
}

// An Endorsement is a signed statement.
type Endorsement struct {
	// Statement is the compact JWS, for the publisher to attach with [Attest].
	Statement string
	// Digest is the report's.
	Digest catalog.Digest
	Notes  []Note
}

// Endorse signs an assessor's statement that it has made a report about a publisher. That holds
// for each of the publisher's releases. Endorse checks the key against the DID document as [Manifest] does.
func Endorse(ctx context.Context, o EndorseOptions) (Endorsement, error) {
	if o.Now == nil {
		o.Now = time.Now
	}
	s, err := o.statement()
	if err != nil {
		return Endorsement{}, err
	}
	var remarks notes
	who := Options{Key: o.Key, DID: o.DID, Resolver: cmp.Or(o.Resolver, &didweb.Resolver{}), Now: o.Now}
	signer, err := newSigner(ctx, who, &remarks)
	if err != nil {
		return Endorsement{}, err
	}
	compact, err := s.Sign(signer.formats[claims.Statement])
	return Endorsement{Statement: compact, Digest: s.Digest, Notes: remarks}, err
}

// statement returns what is to be signed.
func (o EndorseOptions) statement() (statement.Statement, error) {
	s := statement.Statement{
		Issuer: o.DID, Subject: identity.DIDPrefix + o.Publisher, Type: o.Type,
		ValidFrom: o.Now().Truncate(time.Second), ValidUntil: o.ValidUntil.Truncate(time.Second),
	}
	if err := cmp.Or(o.check(), checkLife(s)); err != nil {
		return s, err
	}
	report, err := pinReport(o.Report)
	if err != nil {
		return s, err
	}
	s.Digest = report.digest
	if err := s.Check(); err != nil {
		return s, problem.BadInput.Errorf("the statement is not made: %w", err)
	}
	return s, nil
}

func (o EndorseOptions) check() error {
	switch {
	case identity.CheckDID(identity.DIDPrefix+o.Publisher) != nil:
		return problem.BadInput.Errorf("%q is not a publisher's domain", o.Publisher).
			WithHint("write it as its identifiers do: acme.example for urn:air:acme.example:weather")
	case origin.SameSite(identity.Domain(o.DID), o.Publisher):
		return problem.BadInput.Errorf("%s cannot endorse its own site, %s", o.DID, o.Publisher).
			WithHint("a publisher gives its own word with ardsign attest")
	case o.Report == nil:
		return problem.BadInput.Errorf("there is no report")
	}
	return identity.CheckDID(o.DID)
}

func checkLife(s statement.Statement) error {
	latest := s.ValidFrom.Add(statement.MaxLife).UTC()
	switch {
	case !s.ValidUntil.After(s.ValidFrom):
		return problem.BadInput.Errorf("%s %s has passed", option.ValidUntil, text.Time(s.ValidUntil))
	case s.ValidUntil.After(latest):
		lastWholeDay := latest.Add(time.Second).AddDate(0, 0, -1)
		return problem.BadInput.Errorf("%s %s is over the limit of 400 days; the last date that works is %s",
			option.ValidUntil, text.Time(s.ValidUntil), lastWholeDay.Format(time.DateOnly))
	}
	return nil
}
