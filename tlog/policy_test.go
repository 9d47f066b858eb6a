package tlog_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/tlog"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error = %v, want one with %q", err, want)
	}
}

func TestParsePolicyRefusals(t *testing.T) {
	log, a, b := testlog.New(t), testlog.NewWitness(t, "a.example"), testlog.NewWitness(t, "b.example")
	head := fmt.Sprintf("log %s\nwitness a %s\nwitness b %s\n", log.VKey, a.VKey, b.VKey)
	var many strings.Builder
	for i := range 300 {
		fmt.Fprintf(&many, "witness w%d %s\n", i, testlog.NewWitness(t, "w.example").VKey)
	}
	for name, c := range map[string]struct{ tail, want string }{
		"no quorum":            {"", "no quorum line"},
		"two quorums":          {"quorum a\nquorum none", "line 5: a policy has one quorum"},
		"unknown quorum":       {"quorum c", "earlier line"},
		"key under a new name": {"witness c " + a.Renamed("c.example").VKey, "a key counts once"},
		"log twice":            {"log " + log.VKey, "a key counts once"},
		"log as its witness":   {"witness c " + log.VKey, "a key counts once"},
		"member twice":         {"group g 2 a a", "already a member"},
		"member of two groups": {"group g any a\ngroup h any a b", "already a member"},
		"threshold 0":          {"group g 0 a b", "threshold"},
		"threshold too high":   {"group g 3 a b", "threshold"},
		"signed threshold":     {"group g +1 a b", "threshold"},
		"no members":           {"group g all", "not a line"},
		"member none":          {"group g any none", "earlier line"},
		"own member":           {"group g any g", "earlier line"},
		"name none":            {"group none any a", "taken"},
		"name twice":           {"group a any b", "taken"},
		"trailing comment":     {"quorum a # one", "not a line"},
		"control character":    {"# \x1b", "control character"},
		"bad key":              {"log log.example+00000000+AA==", "not a vkey"},
		"private key":          {"log PRIVATE+KEY+log.example+00000000+AAAA", "private key"},
		"too many":             {many.String(), "per log policy limit"},
		"too large":            {strings.Repeat("\n", 1<<20), "policy size limit"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := tlog.ParsePolicy([]byte(head + c.tail))
			wantError(t, err, c.want)
		})
	}
}

func TestQuorum(t *testing.T) {
	log := testlog.New(t)
	witnesses := map[rune]*testlog.Witness{}
	text := "\ufeff# Two of x, and one of y.\r\n\tlog " + log.VKey + " https://log.example/\r\n"
	for _, name := range "abcde" {
		witnesses[name] = testlog.NewWitness(t, string(name)+".example")
		text += fmt.Sprintf("witness\t%c %s https://%[1]c.example/\r\n", name, witnesses[name].VKey)
	}
	policy := must(tlog.ParsePolicy([]byte(text + "group x 2 a b c\ngroup y any d e\ngroup both all x y\nquorum both")))
	if w := policy.Witnesses(); len(w) != 5 || w[1] != (tlog.Witness{Name: "b", Key: witnesses['b'].VKey, URL: "https://b.example/"}) {
		t.Errorf("witnesses = %v", w)
	}
	witnesses['z'] = testlog.NewWitness(t, "a.example")

	// Each letter cosigns a second after the one before.
	for order, want := range map[string]int64{"": 0, "abc": 0, "ade": 0, "aad": 0, "zbd": 0, "abd": 3, "dcbae": 3, "adeb": 4, "abcde": 4} {
		signed := log.Files["checkpoint"]
		for i, name := range order {
			signed = witnesses[name].Cosign(signed, time.Unix(int64(i+1), 0))
		}
		c, err := policy.Open(signed)
		if policy.Satisfied(signed) != (want > 0) {
			t.Errorf("%q: Satisfied = %v", order, want == 0)
		}
		if want == 0 {
			wantError(t, err, "lacks its quorum")
		} else if err != nil || c.WitnessedAt.Unix() != want {
			t.Errorf("%q: witnessed at %d, want %d (%v)", order, c.WitnessedAt.Unix(), want, err)
		}
		if c, err := policy.WithoutWitnesses().Open(signed); err != nil || !c.WitnessedAt.IsZero() {
			t.Errorf("%q without witnesses: %v, %v", order, c.WitnessedAt, err)
		}
	}
}

func TestOpenRefusals(t *testing.T) {
	log, w := testlog.New(t), testlog.NewWitness(t, "w.example")
	empty := log.Files["checkpoint"]
	log.Add([]byte("leaf"))
	policy := must(must(tlog.ParsePolicy([]byte("witness w " + w.VKey + "\nquorum w"))).WithLog(log.VKey))
	signed, now := log.Files["checkpoint"], time.Now()
	body, _, _ := strings.Cut(string(signed), "\n\n")
	resign := func(old, edited string) []byte {
		return w.Cosign(log.Sign(strings.Replace(body, old, edited, 1)+"\n"), now)
	}
	if _, err := policy.Open(resign("", "")); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		signed []byte
		want   string
	}{
		"another key":         {w.Cosign(testlog.New(t).Files["checkpoint"], now), "not signed by a trusted key"},
		"another origin":      {resign(testlog.Origin, "other.example"), "not signed by a trusted key"},
		"witness alone":       {w.Cosign([]byte(body+"\n\n"), now), "not signed by a trusted key"},
		"edited":              {w.Cosign(bytes.Replace(signed, []byte("\n1\n"), []byte("\n2\n"), 1), now), "does not verify"},
		"leading zero":        {resign("\n1\n", "\n01\n"), "not an origin"},
		"size past int64":     {resign("\n1\n", "\n9223372036854775808\n"), "not an origin"},
		"short root":          {w.Cosign(log.Sign(testlog.Origin+"\n1\nAAAA\n"), now), "not an origin"},
		"another's signature": {append(bytes.Clone(signed), w.Cosign(empty, now)[len(empty):]...), "cosignature does not verify"},
		"undated cosignature": {w.Cosign(signed, time.Unix(0, 0)), "lacks its quorum"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := policy.Open(c.signed)
			wantError(t, err, c.want)
		})
	}
	_, err := new(tlog.Policy).Open(signed)
	wantError(t, err, "names no log")
}

func FuzzParsePolicy(f *testing.F) {
	log := testlog.New(f)
	f.Add(fmt.Appendf(nil, "log %s\nwitness a %s\ngroup g 1 a\nquorum g\n", log.VKey, testlog.NewWitness(f, "a").VKey))
	f.Add([]byte("quorum none"))
	f.Fuzz(func(t *testing.T, data []byte) {
		policy, err := tlog.ParsePolicy(data)
		if err == nil && policy.Satisfied(log.Files["checkpoint"]) && !bytes.Contains(bytes.ReplaceAll(data, []byte{0}, nil), []byte("none")) {
			t.Error("a quorum is met without a cosignature")
		}
	})
}
