package main

import (
	"io"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestAnEntryGetsOnlyItsOwnOAuthClient(t *testing.T) {
	t.Setenv(credential.SecretVariable, "default")
	t.Setenv("OURS", "named")
	for values, want := range map[string]credential.Client{
		"me":                                  {ID: "me", Secret: "default"},
		"me=OURS":                             {ID: "me", Secret: "named"},
		"urn:a=own":                           {ID: "own"},
		"urn:a=own=OURS urn:b=other=UNSET":    {ID: "own", Secret: "named"},
		"urn:a=own me":                        {ID: "own"},
		"urn:b=other=OURS":                    {},
		"urn:b=other=OURS urn:c=third shared": {ID: "shared", Secret: "default"},
	} {
		var f credentialFlags
		f.Clients = strings.Fields(values)
		testpub.WantError(t, f.open(newApp(nil, io.Discard, io.Discard), nil, "urn:a"), "")
		if f.secrets.Client != want {
			t.Errorf("%s: %+v", values, f.secrets.Client)
		}
	}
}
