package origin

import "testing"

func TestSpellingsOfOneURL(t *testing.T) {
	const want = "https://acme.example/a/~b%2F?q=%2F"
	for _, spelling := range []string{
		want,
		"HTTPS://ACME.example:443/a/%7Eb%2f?q=%2f",
		"https://acme.example.:0443/x/../a/./~b%2F?q=%2F#part",
		"https://user@ａｃｍｅ。example/x/%2e%2E/a/~b%2F?q=%2F",
	} {
		if got := URL(spelling); got != want {
			t.Errorf("%s is spelled %s", spelling, got)
		}
	}
}

func TestOriginsThatDiffer(t *testing.T) {
	seen := map[Origin]string{}
	for _, rawURL := range []string{
		"https://tiny.example", "https://tİny.example", "http://tiny.example", "https://tiny.example:80",
		"https://www.tiny.example", "https://[::1]", "https://[::1]:8443", "https://tİny_.example",
		"https://tiny_.example",
	} {
		o, err := Parse(rawURL)
		if err != nil || seen[o] != "" {
			t.Errorf("%s equals %q: %v", rawURL, seen[o], err)
		}
		seen[o] = rawURL
	}
}

func TestHosts(t *testing.T) {
	for name, want := range map[string]string{
		"Bücher.example": "xn--bcher-kva.example", "::FFFF:10.0.0.1": "10.0.0.1", "0:0::1": "::1",
	} {
		if got := Host(name); got != want {
			t.Errorf("%s is spelled %s", name, got)
		}
	}
	if !Within("API.acme.example", "acme.example") || Within("notacme.example", "acme.example") || Within("a.", "") {
		t.Error("Within does not follow the labels")
	}
	if Site("WWW.acme.example") != "acme.example" || Site("www.example") != "www.example" {
		t.Error("Site drops the wrong label")
	}
	for _, source := range []string{"WWW.acme.example", "https://www.acme.example:8443/ard.json"} {
		if got := SiteOf(source); got != "acme.example" {
			t.Errorf("the site of %s is %s", source, got)
		}
	}
}
