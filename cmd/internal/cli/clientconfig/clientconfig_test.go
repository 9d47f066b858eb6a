package clientconfig

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const weather = "urn:air:acme.example:weather"

// entry returns an allowed MCP server of acme.example's.
func entry(identifier string, urls ...string) gate.Entry {
	e := gate.Entry{Identifier: identifier, Source: "acme.example", ReadAs: string(mediatype.MCPCard), Endpoints: urls}
	for _, url := range urls {
		e.Interfaces = append(e.Interfaces, gate.Endpoint{Protocol: "mcp", Transport: "streamable-http", URL: url})
	}
	return e
}

func allowing(entries ...gate.Entry) *gate.Result { return &gate.Result{Allowed: entries} }

func printed(t *testing.T, c Config) jsondoc.Value {
	t.Helper()
	data, err := jsondoc.Pretty(c.Document)
	testpub.WantError(t, err, "")
	doc, err := jsondoc.Parse(data)
	testpub.WantError(t, err, "")
	return doc.Root.Compact()
}

func wantWarning(t *testing.T, c Config, want string) {
	t.Helper()
	if !strings.Contains(strings.Join(c.Warnings, "\n"), want) {
		t.Errorf("got the warnings %q, want %q", c.Warnings, want)
	}
}

// namesOf returns the name of each identifier in one configuration.
func namesOf(t *testing.T, identifiers ...string) map[string]string {
	t.Helper()
	var entries []gate.Entry
	for _, identifier := range identifiers {
		entries = append(entries, entry(identifier, identifier))
	}
	names := map[string]string{}
	for name, server := range printed(t, MCP(allowing(entries...))).Get("mcpServers").Members() {
		names[server.Get("url").Text()] = name
	}
	if len(names) != len(identifiers) {
		t.Fatalf("got %v for %v", names, identifiers)
	}
	return names
}

func TestNamesThatFoldTogether(t *testing.T) {
	const lookalike, upper, other = "urn:air:acme-example.weather:!", "urn:air:acme.example:Weather", "urn:air:acme.example:notes"
	names := namesOf(t, weather, lookalike, other)
	if names[other] != "acme-example-notes" || names[weather] != "weather--a7ef56feccee9a28" {
		t.Errorf("got %v", names)
	}
	if slices.Contains(slices.Collect(maps.Values(names)), "acme-example-weather") {
		t.Errorf("one of %v has the plain name", names)
	}
	if reversed := namesOf(t, other, lookalike, weather); !maps.Equal(reversed, names) {
		t.Errorf("in another order the names are %v, not %v", reversed, names)
	}

	// Neither another rival, nor an identifier that spells the suffix, takes or changes a name.
	if got := namesOf(t, names[weather], upper, weather); got[weather] != names[weather] {
		t.Errorf("got %v", got)
	}
	if got := namesOf(t, "天気")["天気"]; !strings.HasPrefix(got, "server--") {
		t.Errorf("got %q", got)
	}
}

func TestLongNames(t *testing.T) {
	const long = "urn:air:weather-services.acme.example:mcp:"
	names := namesOf(t, long+"forecast", long+"forecasts-by-city", long+"forecastsforeverycity", long+"forecastsforeverytown")
	for identifier, name := range names {
		if alone := namesOf(t, identifier)[identifier]; len(name) > 30 || alone != name {
			t.Errorf("%s is %s, and alone %s", identifier, name, alone)
		}
	}
	if got := names[long+"forecast"]; !strings.HasPrefix(got, "mcp-forecast--") {
		t.Errorf("got %s", got)
	}
}

func TestOlderVersionDoesNotStandIn(t *testing.T) {
	older, newer := entry(weather, "https://acme.example/old"), entry(weather)
	older.Version, newer.Version, newer.NoEndpoint = "1", "2", "it is stdio"
	c := MCP(allowing(older, newer))
	if got := printed(t, c); got != `{"mcpServers":{}}` || c.Size != 0 {
		t.Errorf("got %s", got)
	}
	wantWarning(t, c, "it is stdio")
}

func TestAllowlistHoldsNoWildcard(t *testing.T) {
	c := Allowlist(allowing(
		entry(weather, "https://acme.example/*", "https://mcp.acme.example", "https://b.example?c=/d"),
		entry("urn:air:acme.example:again", "https://acme.example/{PATH}", "https://mcp.acme.example/", "https://acme.example/$A"),
		entry("urn:air:acme.example:${NAME}", "https://*.acme.example/"),
	), Launcher{Program: "/ardsign", Flags: []string{"--policy", "/p"}})
	const want = `{"allowManagedMcpServersOnly":true,"allowedMcpServers":[` +
		`{"serverUrl":"https://mcp.acme.example/"},{"serverUrl":"https://b.example/?c=/d"},` +
		`{"serverCommand":["/ardsign","connect","urn:air:acme.example:weather","--policy","/p"]},` +
		`{"serverCommand":["/ardsign","connect","urn:air:acme.example:again","--policy","/p"]}]}`
	if got := printed(t, c); got != want {
		t.Errorf("got %s", got)
	}
	wantWarning(t, c, "as a wildcard")
	wantWarning(t, c, "${NAME} gets no connect line")
}

func TestAllowlistAdmitsNoLineThatAUserCouldBend(t *testing.T) {
	c := Allowlist(allowing(entry(weather, "https://acme.example/mcp")), Launcher{Flags: []string{"--policy", "/${DIR}/p"}})
	if got := printed(t, c).Get("allowedMcpServers"); got != `[{"serverUrl":"https://acme.example/mcp"}]` {
		t.Errorf("got %s", got)
	}
	wantWarning(t, c, "admits no connect line")
}

func TestCards(t *testing.T) {
	client := fetch.NewClient(fetch.Config{Offline: true, AllowPrivate: []string{"10.1.0.0/16"}})
	for address, leftOut := range map[string]string{
		"https://10.1.0.1/mcp":              "",
		"https://{tenant}.acme.example/mcp": "",
		"wss://acme.example/mcp":            "",
		"https://10.2.0.1/mcp":              "an SDK would connect to https://10.2.0.1/mcp",
		"https://localhost/{path}":          "no endpoint",
		"https://0x7f.1/mcp":                "numeric host",
		"http://acme.example/mcp":           "plain http",
	} {
		e := entry(weather, "https://acme.example/mcp")
		artifact := `{"remotes":[{"url":"https://acme.example/mcp"},{"url":"` + address + `"}]}`
		e.Artifact = []byte("\uFEFF" + artifact)
		c := Cards(allowing(e), client)
		if got := printed(t, c).Get(weather); (string(got) == artifact) != (leftOut == "") {
			t.Errorf("%s: got %s", address, got)
		}
		wantWarning(t, c, leftOut)
	}

	wantWarning(t, Cards(allowing(entry(weather, "https://acme.example/mcp")), client), "unpinned")

	server, agent := entry(weather), entry(weather)
	server.Artifact, agent.Artifact, agent.ReadAs = []byte("{}"), []byte("{}"), string(mediatype.A2ACard)
	wantWarning(t, Cards(allowing(server, agent), client), "a card of another type")
}

func TestConnectKeepsArgumentsData(t *testing.T) {
	launcher := Launcher{
		Program: "/bin/ardsign",
		Flags:   []string{"--policy", "/p.yaml"},
		Files:   map[string]string{"-m.json": "/$work/-m.json"},
	}
	for _, test := range []struct{ identifier, source, want string }{
		{weather, "acme.example", weather + " --policy /p.yaml"},
		{weather, "index.example", weather + " --source https://index.example --policy /p.yaml"},
		{weather, "https://a.example/m.json", weather + " --source https://a.example/m.json --policy /p.yaml"},
		{"--allow-private=*", "-m.json", "--source /$work/-m.json --policy /p.yaml -- --allow-private=*"},
		{weather + "${HOME}", "acme.example", ""},
		{weather + "\x00", "acme.example", ""},
		{weather, "https://a.example/${TOKEN}", ""},
	} {
		e := entry(test.identifier, "https://acme.example/mcp")
		e.Source = test.source
		c, err := Connect(allowing(e), launcher)
		testpub.WantError(t, err, "")
		var got string
		for _, server := range printed(t, c).Get("mcpServers").Members() {
			got = strings.Join(server.Get("args").Texts()[1:], " ")
		}
		if got != test.want || (len(c.Warnings) > 0) != (test.want == "") {
			t.Errorf("%q from %s: got %q and %q", test.identifier, test.source, got, c.Warnings)
		}
	}
}

func TestIsIncomplete(t *testing.T) {
	allowed := entry(weather, "https://acme.example/mcp")
	allowed.Version = "2"
	down := func(identifier, version string, typ mediatype.Type) []gate.Refusal {
		return []gate.Refusal{{Identifier: identifier, Version: version, Type: string(typ), Outage: true}}
	}
	rolledBack := []gate.Refusal{{Cause: gate.RolledBack}}
	for name, c := range map[string]struct {
		refused          []gate.Refusal
		isUnread, agents bool
		want             bool
	}{
		"a manifest is down":       {isUnread: true, want: true},
		"a manifest is stale":      {refused: rolledBack, isUnread: true, want: true},
		"another server is down":   {refused: down("other", "", mediatype.MCPCard), want: true},
		"a newer version is down":  {refused: down(weather, "3", mediatype.MCPCard), want: true},
		"an older version is down": {refused: down(weather, "1", mediatype.MCPCard)},
		"an agent is down":         {refused: down("other", "", mediatype.A2ACard)},
		"a wanted agent is down":   {refused: down("other", "", mediatype.A2ACard), agents: true, want: true},
		"a server is refused":      {refused: []gate.Refusal{{Type: string(mediatype.MCPCard)}}},
	} {
		result := &gate.Result{Allowed: []gate.Entry{allowed}, Refused: c.refused, Incomplete: c.isUnread}
		if IsIncomplete(result, c.agents) != c.want {
			t.Errorf("%s: want %v", name, c.want)
		}
	}
	if IsIncomplete(&gate.Result{Refused: rolledBack, Incomplete: true, Report: &gate.Report{}}, false) {
		t.Error("a rollback alone is a refusal")
	}
}

func TestConnectRefusesWhatMustNotBeWritten(t *testing.T) {
	for want, launcher := range map[string]Launcher{
		"would expand": {Files: map[string]string{"a": "/${HOME}/a"}},
		"a query":      {Flags: []string{"--log", "https://log.example/?key=hunter2"}},
		"a user name":  {Flags: []string{"--log", "https://me:hunter2@log.example/"}},
	} {
		_, err := Connect(allowing(), launcher)
		testpub.WantError(t, err, want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v repeats the password", err)
		}
	}
}
