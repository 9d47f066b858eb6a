//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const (
	did     = "did:web:acme.example"
	offline = " --offline --did-doc did.json"
	signing = " --key key.pem --did " + did + offline
	rules   = 20
)

func write(name, content string) { check(os.WriteFile(name, []byte(content), 0o600)) }

// unsigned writes a manifest of n entries with inline Server Cards.
func unsigned(n int) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = fmt.Sprintf(`    {
      "identifier": "urn:air:acme.example:mcp:server-%[1]d",
      "displayName": "Server %[1]d",
      "type": "application/mcp-server-card+json",
      "version": "1.0.0",
      "description": "Answers questions about the weather in region %[1]d.",
      "tags": ["weather", "team-%[2]d"],
      "data": {"name": "example.acme/server-%[1]d", `+
			`"remotes": [{"type": "streamable-http", "url": "https://mcp.acme.example/%[1]d"}]}
    }`, i, i%rules)
	}
	name := fmt.Sprintf("unsigned-%d.json", n)
	write(name, "{\n  \"entries\": [\n"+strings.Join(entries, ",\n")+"\n  ]\n}\n")
	return name
}

// signedOnce writes a manifest of n entries with one signature each.
func (b *bench) signedOnce(n int) string {
	name := fmt.Sprintf("signed-%d.json", n)
	b.do("sign " + unsigned(n) + " --format ai-catalog -o " + name + signing)
	return name
}

// The sizes that are compared tenfold are the largest round ones within the manifest size limit.

func (b *bench) verify() {
	verify := func(n int) job { return b.ours("verify --json " + b.signedOnce(n) + offline) }
	c := b.measure(verify(10_000), b.child("p256-verify 10000"), verify(40_000), verify(4_000))
	ratio := c[0].ms / c[1].ms
	row("`verify --json`, 10,000 entries", c[0], fmt.Sprintf("10,000 P-256 verifications: %.1f ms", c[1].ms),
		fmt.Sprintf("%.2f", ratio), "at most 1.5; under 150 MiB", ratio <= 1.5 && c[0].mib < 150)
	scales("`verify --json`, 40,000 entries", c[2], c[3])
}

func (b *bench) sign() {
	sign := func(n int) job {
		j := b.ours("sign work.json" + signing)
		content := string(must(os.ReadFile(unsigned(n))))
		j.before = func() { write("work.json", content) }
		return j
	}
	c := b.measure(sign(10_000), b.child("p256-sign 20001"), sign(20_000), sign(2_000))
	atMost("`sign`, 10,000 entries", c[0], "20,001 P-256 signatures", c[1], 2.5)
	scales("`sign`, 20,000 entries", c[2], c[3])
}

// newLog starts a log that holds n leaves, and returns the flags for appending to it.
func (b *bench) newLog(dir string, n int) string {
	write(dir+".vkey", string(b.do("log init "+dir+" --origin log.example --log-key "+dir+".key")))
	if n > 0 {
		output(b.child(fmt.Sprint("tessera ", dir, " ", dir, ".key ", n)).argv...)
	}
	return " --log " + dir + " --log-key " + dir + ".key" + offline
}

func (b *bench) proof() {
	appending := b.newLog("proofs", 0)
	verify := func(n int) job {
		name := fmt.Sprintf("logged-%d.json", n)
		b.do("sign " + unsigned(n) + " -o " + name + signing)
		b.do("log append " + name + appending)
		return b.ours("verify " + name + " --log-vkey proofs.vkey" + offline)
	}
	jobs := []job{verify(10), verify(100), b.ours("version")}
	if _, err := exec.LookPath("cosign"); err == nil {
		// With these two files empty, cosign asks no service.
		write("signing.json", `{"mediaType":"application/vnd.dev.sigstore.signingconfig.v0.2+json"}`)
		write("root.json", `{"mediaType":"application/vnd.dev.sigstore.trustedroot+json;version=0.1"}`)
		check(os.Setenv("COSIGN_PASSWORD", ""))
		output("cosign", "generate-key-pair")
		const common = " --trusted-root root.json --bundle bundle.json logged-10.json"
		output(strings.Fields("cosign sign-blob --yes --key cosign.key --signing-config signing.json" + common)...)
		jobs = append(jobs, job{argv: strings.Fields("cosign verify-blob --key cosign.pub --insecure-ignore-tlog" + common)})
	}
	c := b.measure(jobs...)
	if len(c) > 3 {
		row("`verify`, 10 entries and a proof", c[0], fmt.Sprintf("`cosign verify-blob`: %.1f ms", c[3].ms),
			fmt.Sprintf("%.2f times faster", c[3].ms/c[0].ms), "at least 2.7", c[3].ms >= 2.7*c[0].ms)
	}
	scales("`verify`, 100 entries and a proof", c[1], c[0])
	fmt.Printf("| `version`, which only starts the process | %s | | | | |\n", c[2])
}

// policy writes 20 rules, with the rule's number for # in match and cel.
func policy(name, match, cel string) string {
	text := "version: 1\nrules:\n"
	for i := range rules {
		rule := "- name: rule-#\n  match: {tags: [" + match + "]}\n  require:\n    cel: '" + cel + "'\n"
		text += strings.ReplaceAll(rule, "#", fmt.Sprint(i))
	}
	write(name, text)
	return " --policy " + name + offline
}

func (b *bench) filter() {
	const onTags, onIdentifier = `!entry.tags.exists(t, t == "beta-#")`, `!entry.identifier.endsWith("beta-#")`
	filter := func(n int, policy string) job { return b.ours("filter " + b.signedOnce(n) + policy) }
	teams := policy("teams.yaml", "team-#", onTags+" && "+onIdentifier)
	c := b.measure(b.ours("verify --json "+b.signedOnce(10_000)+offline), filter(10_000, teams),
		filter(10_000, policy("tags.yaml", "weather", onTags)),
		filter(10_000, policy("worst.yaml", "weather", onTags+" && "+onIdentifier)),
		filter(40_000, teams), filter(4_000, teams))
	atMost("`filter`, 10,000 entries, 20 rules with CEL, one matching each entry", c[1], "`verify --json`", c[0], 1.15)
	atMost("the same, all 20 matching each entry, CEL on tags that repeat", c[2], "`verify --json`", c[0], 1.15)
	atMost("the same, all 20 matching each entry, CEL also on the identifier", c[3], "`verify --json`", c[0], 1.15)
	scales("`filter`, 40,000 entries", c[4], c[5])
}

func (b *bench) append() {
	// Tessera holds a checkpoint back until the last is 100 ms old.
	pause := func() { time.Sleep(150 * time.Millisecond) }
	manifest := unsigned(10)
	appendTo := func(dir string, n int) job {
		j := b.ours("log append " + manifest + b.newLog(dir, n))
		j.before = func() { b.do("sign --force " + manifest + signing); pause() }
		return j
	}
	b.newLog("bare", 100_000)
	bare := b.child("tessera bare bare.key 1")
	bare.before = pause
	c := b.measure(appendTo("small", 100_000), bare, appendTo("large", 1_000_000))
	atMost("`log append`, 100,000 releases in the log", c[0], "one Tessera append", c[1], 2)
	scales("`log append`, 1,000,000 releases in the log", c[2], c[0])
}
