package sign

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jws"
	"github.com/ardsign/ardsign/internal/format/statement"
)

const askAgain = "ask the assessor for a new statement"

// useStatement makes the options describe their statement, unless no consumer would count it.
func (a *attester) useStatement(ctx context.Context) error {
	s, signature, err := readStatement(a.Statement)
	if err != nil {
		return problem.BadInput.Errorf("the statement is malformed: %w", err).WithHint(askAgain)
	}
	if err := cmp.Or(a.checkSubject(s), a.checkCurrent(s)); err != nil {
		return err
	}
	if err := a.checkSignature(ctx, s, signature); err != nil {
		return err
	}
	a.Type, a.URI, a.MediaType, a.ValidUntil = s.Type, statement.URI(s.Compact), statement.MediaType, s.ValidUntil
	return nil
}

// readStatement refuses what is wrong under any key.
func readStatement(compact string) (*statement.Signed, *jws.JWS, error) {
	s, err := statement.Parse(compact)
	if err != nil {
		return nil, nil, err
	}
	signature, err := jws.Parse(s.Signature.JWS)
	if err := cmp.Or(s.Signature.Err, err); err != nil {
		return nil, nil, err
	}
	isPlain := signature.Chain == nil && !signature.Unencoded
	if signature.Typ != claims.Typ(claims.Statement) || signature.Alg != jws.ES256 || !isPlain {
		return nil, nil, errors.New(`its header must have the typ "vc+jwt" and the alg ES256, and neither x5c nor b64`)
	}
	return s, signature, nil
}

func (a *attester) checkSubject(s *statement.Signed) error {
	for e := range a.targets {
		if s.Subject != identity.DIDPrefix+e.Publisher() {
			return problem.Refused.Errorf("the statement is about %s, and not about %s", s.Subject, e.Publisher()).
				WithHint("ask the assessor to endorse %s", e.Publisher())
		}
	}
	if s.Subject != identity.DIDPrefix+identity.Domain(a.Issuer) {
		return problem.BadInput.Errorf("only %s can attach a statement about itself, and %s cannot", s.Subject, a.Issuer).
			WithHint("leave out %s", option.Issuer)
	}
	if a.Type != "" && a.Type != s.Type {
		return problem.BadInput.Errorf("the statement is of the type %s, and not %s", s.Type, a.Type).
			WithHint("leave out %s", option.Type)
	}
	return nil
}

func (a *attester) checkCurrent(s *statement.Signed) error {
	now := time.Now()
	if a.Now != nil {
		now = a.Now()
	}
	switch {
	case !now.Before(s.ValidUntil):
		return problem.Refused.Errorf("the statement expired at %s", text.Time(s.ValidUntil)).WithHint(askAgain)
	case now.Add(clockSkew).Before(s.ValidFrom):
		return problem.Refused.Errorf("the statement is not valid until %s", text.Time(s.ValidFrom)).
			WithHint("attach it then, or check this machine's clock")
	}
	return nil
}

// checkSignature only warns if the assessor's DID document cannot be had, since each consumer checks for itself.
func (a *attester) checkSignature(ctx context.Context, s *statement.Signed, signature *jws.JWS) error {
	doc, err := cmp.Or(a.Resolver, &didweb.Resolver{HTTPClient: a.HTTPClient}).Resolve(ctx, s.Issuer)
	if err != nil {
		a.warnf("the statement's signature could not be checked: %v", err)
		return ctx.Err()
	}
	key, err := doc.Key(signature.Kid)
	if err == nil {
		err = signature.Verify(s.Payload, key.Public)
	}
	if err != nil {
		return problem.Refused.Errorf("the statement of %s does not hold: %w", s.Issuer, err).WithHint(askAgain)
	}
	return nil
}
