package testpub

import (
	"crypto/ecdsa"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// The issuer and the audience of an [Issuer]'s tokens.
const (
	IssuerURL = "https://login.example"
	Audience  = "https://gate.example"
)

// An Issuer is an OpenID Connect provider with one key.
type Issuer struct {
	tb testing.TB

	mu     sync.Mutex
	key    *ecdsa.PrivateKey
	serial int
	isDown bool
}

// Issuer starts the provider at [IssuerURL].
func (s *Server) Issuer(tb testing.TB) *Issuer {
	i := &Issuer{tb: tb}
	i.Rotate()
	s.Put(IssuerURL+"/.well-known/openid-configuration", `{"issuer":"`+IssuerURL+`","jwks_uri":"`+IssuerURL+`/keys"}`)
	s.Handle(IssuerURL+"/keys", i.serveKeys)
	return i
}

func (i *Issuer) serveKeys(w http.ResponseWriter, _ *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.isDown {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	key, err := jose.JSONWebKey{Key: i.key.Public(), KeyID: fmt.Sprint(i.serial)}.MarshalJSON()
	check(i.tb, err)
	fmt.Fprintf(w, `{"keys":[{"kty":"unknown"},%s]}`, key)
}

// Rotate replaces the key.
func (i *Issuer) Rotate() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.key = NewKey(i.tb)
	i.serial++
}

// SetDown starts or ends an outage.
func (i *Issuer) SetDown(isDown bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.isDown = isDown
}

// Token returns a JWT that lasts an hour. members are further claims as JSON, which replace the usual ones.
func (i *Issuer) Token(subject string, members ...string) string {
	claims := jsondoc.Absent.SetText("iss", IssuerURL).SetText("aud", Audience).SetText("sub", subject)
	claims = claims.Set("exp", jsondoc.Int(time.Now().Add(time.Hour).Unix()))
	for name, value := range jsondoc.Value("{" + strings.Join(members, ",") + "}").Members() {
		claims = claims.Set(name, value)
	}
	return i.Sign(string(claims))
}

// Sign returns a JWT with exactly these claims.
func (i *Issuer) Sign(claims string) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	key := jose.JSONWebKey{Key: i.key, KeyID: fmt.Sprint(i.serial)}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, nil)
	check(i.tb, err)
	signed, err := signer.Sign([]byte(claims))
	check(i.tb, err)
	token, err := signed.CompactSerialize()
	check(i.tb, err)
	return token
}
