package caller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/policy"
)

// algorithms are those with a public key. With any other, whoever knows the key could sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// skew is how far the issuer's clock may be ahead.
const skew = 30 * time.Second

// verify returns the caller that a JWT names.
func (i *Issuer) verify(ctx context.Context, token string) (*Caller, error) {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return nil, errors.New("the token is no JWT with a public key's signature")
	}
	header := signed.Signatures[0].Header
	verified, err := i.verifyWith(ctx, i.keys.Load(), token, header)
	if errors.Is(err, errSignature) {
		keys := i.confirmKeys(ctx, i.forNewKeys) // the issuer may have rotated them
		if keys.err != nil && len(i.keysFor(keys, header)) == 0 {
			return nil, OutageError{keys.err}
		}
		verified, err = i.verifyWith(ctx, keys, token, header)
	}
	if err != nil {
		return nil, err
	}
	c, err := i.readCaller(verified)
	if err != nil || i.isAdmitted(c.Subject) {
		return c, err
	}

	// Old keys vouch for nobody new: an issuer may be down because its key was stolen.
	keys := i.confirmKeys(ctx, i.forNewCallers)
	if keys.err != nil {
		return nil, OutageError{keys.err}
	}
	if _, err := i.verifyWith(ctx, keys, token, header); err != nil {
		return nil, err
	}
	i.admit(c.Subject)
	return c, nil
}

var errSignature = errors.New("no key of the issuer has signed the token")

// A keyCheck verifies a signature for go-oidc, whose errors do not say which check failed.
type keyCheck struct {
	keys      oidc.StaticKeySet
	hasPassed bool
}

func (k *keyCheck) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	payload, err := k.keys.VerifySignature(ctx, token)
	k.hasPassed = err == nil
	return payload, err
}

// verifyWith checks a token's signature, issuer and expiry.
func (i *Issuer) verifyWith(ctx context.Context, set *keySet, token string, header jose.Header) (*oidc.IDToken, error) {
	check := &keyCheck{keys: oidc.StaticKeySet{PublicKeys: i.keysFor(set, header)}}
	// The algorithm is one of ours already, and readCaller checks the audience.
	config := &oidc.Config{SupportedSigningAlgs: []string{header.Algorithm}, SkipClientIDCheck: true}
	verified, err := oidc.NewVerifier(i.URL, check, config).Verify(ctx, token)
	if !check.hasPassed {
		return nil, errSignature
	}
	return verified, err
}

// readCaller judges the claims that go-oidc leaves.
func (i *Issuer) readCaller(token *oidc.IDToken) (*Caller, error) {
	var claims jsondoc.Value
	if err := token.Claims(&claims); err != nil {
		return nil, err
	}
	// go-oidc reads a name in any case, and the last of two. A policy must read what was checked.
	if _, err := jsondoc.ParseUTF8([]byte(claims)); err != nil {
		return nil, fmt.Errorf("the token's claims: %w", err)
	}
	c := &Caller{Caller: policy.Caller{Subject: claims.Get("sub").Text(), Claims: flatten(claims)}, Expires: token.Expiry}
	notBefore, _ := strconv.ParseFloat(string(claims.Get("nbf")), 64) // zero if there is none

	switch {
	case !slices.ContainsFunc(c.Claims["aud"], i.isAudience):
		return nil, fmt.Errorf("the token is for the audience %.200q, and not for %q", token.Audience, i.audience)
	case notBefore > float64(time.Now().Add(skew).Unix()):
		return nil, errors.New("the token is not valid yet")
	case c.Subject == "":
		return nil, errors.New("the token has no subject")
	case c.Subject == TokenSubject || strings.HasPrefix(c.Subject, identity.SPIFFEPrefix):
		return nil, errors.New("the token's subject is that of another kind of caller")
	case claims.Get("cnf") != jsondoc.Absent:
		return nil, errors.New("the token is bound to a key, and the gate takes only bearer tokens")
	}
	return c, nil
}

// isAudience ignores a final slash, which clients add to the resource that they ask a token for.
func (i *Issuer) isAudience(audience string) bool {
	return strings.TrimSuffix(audience, "/") == strings.TrimSuffix(i.audience, "/")
}

// flatten returns the values of a token's claims, as a policy tests them.
func flatten(claims jsondoc.Value) map[string][]string {
	values := map[string][]string{}
	for name, value := range claims.Members() {
		addValues(values, name, value)
	}
	for _, name := range []string{"scope", "scp"} {
		values[name] = strings.Fields(strings.Join(values[name], " "))
	}
	// Many issuers let anyone type an address.
	if slices.Contains(values["email_verified"], "false") {
		delete(values, "email")
	}
	return values
}

func addValues(values map[string][]string, path string, value jsondoc.Value) {
	switch {
	case value.IsObject():
		for name, member := range value.Members() {
			addValues(values, path+"."+name, member)
		}
	case value.IsArray():
		for element := range value.Elements() {
			addValues(values, path, element)
		}
	case value.IsString():
		values[path] = append(values[path], value.Text())
	case value != "null":
		values[path] = append(values[path], string(value))
	}
}
