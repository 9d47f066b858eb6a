package sign_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/jws"
	"github.com/ardsign/ardsign/internal/format/statement"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign"
)

func TestAttestRefusesAStatementThatWouldNotCount(t *testing.T) {
	w := newWorld(t)
	good := statement.Attached(w.assessor.Statement(w.acme.ID, "SOC2", "report").Get("uri").Text())
	kid := mustHeader(t, good).Kid
	withHeader := func(header string) string {
		_, rest, _ := strings.Cut(good.Compact, ".")
		return base64.RawURLEncoding.EncodeToString([]byte(jsondoc.Value(header).SetText("kid", kid))) + "." + rest
	}
	withPayload := func(payload jsondoc.Value) string {
		return strings.Replace(good.Signature.JWS, "..", "."+base64.RawURLEncoding.EncodeToString([]byte(payload))+".", 1)
	}
	for compact, want := range map[string]string{
		good.Compact: "",
		"a.b":        "malformed",
		withPayload(jsondoc.Value(good.Payload).Set("exp", "1")):                `"exp"`,
		withPayload(jsondoc.Value(good.Payload).Set("name", `"a"`)):             "does not match",
		withHeader(`{"alg":"none","typ":"vc+jwt"}`):                             "malformed",
		withHeader(`{"alg":"ES256","typ":"JWT"}`):                               "its header must",
		withHeader(`{"alg":"EdDSA","typ":"vc+jwt"}`):                            "its header must",
		withHeader(`{"alg":"ES256","typ":"vc+jwt","b64":false,"crit":["b64"]}`): "its header must",
	} {
		o := sign.AttestOptions{All: true, Statement: compact, HTTPClient: w.server.Client()}
		_, err := sign.Attest(t.Context(), testpub.Parse(t, manifest("")), o)
		testpub.WantError(t, err, want)
	}
	_, err := sign.Attest(t.Context(), testpub.Parse(t, manifest("")),
		sign.AttestOptions{All: true, Statement: good.Compact, Remove: true})
	testpub.WantError(t, err, "removed by its type and URI")
}

func mustHeader(t *testing.T, s *statement.Signed) *jws.JWS {
	signature, err := jws.Parse(s.Signature.JWS)
	testpub.WantError(t, err, "")
	return signature
}
