package series

import "testing"

func TestOf(t *testing.T) {
	const main = "https://acme.example/.well-known/ard.json"
	for url, want := range map[string]string{
		"":   main,
		main: main,
		"https://WWW.acme.example:443/.well-known/ard.json": main,
		"https://www.acme.example/labs.json":                "https://acme.example/labs.json",
		"https://www.acme.example.net/labs.json":            "https://www.acme.example.net/labs.json",
		"https://labs.acme.example/labs.json":               "https://labs.acme.example/labs.json",
	} {
		if got := Of("acme.example", url); got != want {
			t.Errorf("%q is of the series %s, want %s", url, got, want)
		}
	}
}
