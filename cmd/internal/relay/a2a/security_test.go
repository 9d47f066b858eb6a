package a2a

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

func TestACardAsksForTheGatesCredential(t *testing.T) {
	const own = `"security_schemes":{"key":{}},"securityRequirements":[{"schemes":{"key":{}}}],"Security":[{"key":[]}],` +
		`"skills":[{"id":"a","security":[{"key":[]}]}]`
	const skills = `"skills":[{"id":"a"}]`
	for _, c := range []struct {
		security    Security
		place, want string
	}{
		{Security{}, `"url":"a"`, ""},
		{Security{Bearer: true}, `"url":"a"`,
			`,"securitySchemes":{"ardgate":{"scheme":"Bearer","type":"http"}},"security":[{"ardgate":[]}]`},
		{Security{OpenIDConnect: "b", MutualTLS: true}, `"supportedInterfaces":[]`,
			`,"securitySchemes":{"ardgate-oidc":{"openIdConnectSecurityScheme":{"openIdConnectUrl":"b"}},` +
				`"ardgate-svid":{"mtlsSecurityScheme":{"description":"An X.509-SVID"}}},"securityRequirements":[` +
				`{"schemes":{"ardgate-oidc":{"list":[]}}},{"schemes":{"ardgate-svid":{"list":[]}}}]`},
	} {
		got := c.security.replaceIn(jsondoc.Value("{"+c.place+","+own+"}"), false)
		if want := "{" + c.place + "," + skills + c.want + "}"; string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAWitnessSeesAFailureUnderStatus200(t *testing.T) {
	long := strings.Repeat("a", 2*witnessedBytes)
	unread := `{"result":{"history":"` + long + `","status":{"state":"failed"}}}`
	for answer, want := range map[string]string{
		unread: "unread",
		`{"id":1,"error":{"code":1,"data":"` + long + `"}}`:                                               "agent_error",
		`{"result":{"task":{"status":{"state":"TASK_STATE_FAILED"}}}}`:                                    "task_failed",
		`{"status":{"state":"rejected"}}`:                                                                 "task_failed",
		`{"error":null,"result":{"error":{},"metadata":{"status":{"state":"failed"}}}}`:                   "",
		"data: {\"a\":\"" + long + "\"}\r\n\r\ndata:{\"result\":{\"status\":{\"state\":\"failed\"}}}\n\n": "task_failed",
		"data: {\"result\":{\"status\":{\"state\":\"completed\"}}}\n\n":                                   "",
	} {
		w := witness{isStream: strings.HasPrefix(answer, "data:")}
		for part := range slices.Chunk([]byte(answer), 7) {
			_, _ = w.Write(part)
		}
		w.endMessage()
		if _, reason := w.outcome(http.StatusOK); reason != want {
			t.Errorf("%.80s: got %q, want %q", answer, reason, want)
		}
	}
}
