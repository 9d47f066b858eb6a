package card

import (
	"slices"
	"testing"

	"github.com/ardsign/ardsign/internal/format/mediatype"
)

const jsonrpc = "jsonrpc https://acme.example/a2a"

var a2aShapes = map[string]string{
	`{"url":"https://acme.example/a2a","provider":{"url":"https://acme.example"}}`: jsonrpc,
	`{"url":"/a2a","preferredTransport":"JSONRPC","additionalInterfaces":[{"url":"/a2a","transport":"JSONRPC"},
		{"url":"/v1","transport":"HTTP+JSON"}]}`: jsonrpc + ", http+json https://acme.example/v1",
	`{"supportedInterfaces":[{"url":"grpc.acme.example:443","protocolBinding":"GRPC"}]}`:   "grpc https://grpc.acme.example:443",
	`{"url":"/old","supportedInterfaces":[{"url":"/a2a","transport":"json-rpc"}]}`:         "jsonrpc https://acme.example/old, " + jsonrpc,
	`{"supportedInterfaces":[{"url":"/ws","protocolBinding":"WS"},"text",{"url":"/a2a"}]}`: jsonrpc,
	// Some SDKs read these spellings, so a policy must see them.
	`{"supported_interfaces":[{"url":"/v1","protocol_binding":"HTTP_JSON"}]}`: "http+json https://acme.example/v1",
	`{"url":"/a2a","URL":"https://other.example/"}`:                           jsonrpc + ", jsonrpc https://other.example/",
	`{"documentationUrl":"https://acme.example/docs"}`:                        "",
	`{"url":"/a2a","preferredTransport":"SMTP"}`:                              "",
}

func TestA2AShapes(t *testing.T) {
	for artifact, want := range a2aShapes {
		c := read(t, mediatype.A2ACard, artifact)
		if got := describe(c); got != want || (c.Problem == "") != (want != "") {
			t.Errorf("%s: got %q (%s), want %q", artifact, got, c.Problem, want)
		}
	}
}

func TestOnlyAnInterfacesOwnLaterVersionDropsLegacy(t *testing.T) {
	const artifact = `{"protocolVersion":"1.0","url":"/a","additionalInterfaces":[{"url":"/b","protocolVersion":"1.0"}],
		"supportedInterfaces":[{"url":"/c","protocolVersion":"1.1"},{"url":"/c"}]}`
	var got []bool
	for _, found := range read(t, mediatype.A2ACard, artifact).Interfaces {
		got = append(got, found.DropsLegacy)
	}
	if want := []bool{false, true, false, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRewrite(t *testing.T) {
	move := func(i Interface) string {
		if i.Transport == GRPC {
			return ""
		}
		return "https://gate.example/" + string(i.Transport)
	}
	for artifact, want := range map[string]string{
		`{"name":"a","url":"/a2a","n":1e3,"signatures":[{}]}`:                                                                  `{"name":"a","url":"https://gate.example/jsonrpc","n":1e3}`,
		`{"supportedInterfaces":[{"url":"http://b.example"},{"url":"/g","protocolBinding":"GRPC"},{"url":"/a","tenant":"t"}]}`: `{"supportedInterfaces":[{"url":"https://gate.example/jsonrpc","tenant":"t"}]}`,
		`{"url":"/g","preferredTransport":"GRPC","additionalInterfaces":[{"url":"/v1","transport":"HTTP+JSON"}]}`: `{"additionalInterfaces":[{"url":"https://gate.example/http+json","transport":"HTTP+JSON"}],` +
			`"url":"https://gate.example/http+json","preferredTransport":"HTTP+JSON"}`,
	} {
		got, err := Rewrite([]byte(artifact), base, move)
		if err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}
