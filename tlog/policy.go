package tlog

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	formats "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A Policy says which checkpoints to believe: those signed by one of its logs
// and cosigned by a quorum of its witnesses. It is safe for concurrent use.
// The zero Policy believes none.
type Policy struct {
	logs      []key
	witnesses []witness
	quorum    *group // nil for "quorum none"
}

// A Witness cosigns a checkpoint once it has seen that the log only grew.
type Witness struct {
	Name string // its name in the policy
	Key  string // its vkey
	URL  string // its submission prefix, or ""
}

type witness struct {
	Witness
	key key
}

type key struct {
	note.Verifier
	public string // without the name and signature type
}

// A group is met by threshold of its members. One with no members stands for
// the witness at an index.
type group struct {
	threshold int
	members   []*group
	witness   int
}

func (g *group) met(cosigned func(witness int) bool) bool {
	if len(g.members) == 0 {
		return cosigned(g.witness)
	}
	n := 0
	for _, m := range g.members {
		if m.met(cosigned) {
			n++
		}
	}
	return n >= g.threshold
}

// NewPolicy returns the policy that believes one log and asks for no witness.
func NewPolicy(vkey string) (*Policy, error) { return new(Policy).WithLog(vkey) }

// WithLog returns a policy with the witnesses and quorum of p, and with vkey as
// its only log.
func (p *Policy) WithLog(vkey string) (*Policy, error) {
	q := &Policy{witnesses: p.witnesses, quorum: p.quorum}
	if err := q.addLog(strings.TrimSpace(vkey)); err != nil {
		return nil, err
	}
	return q, nil
}

// HasLogOf reports whether one of the logs is named on the site of a domain.
func (p *Policy) HasLogOf(domain string) bool {
	return slices.ContainsFunc(p.logs, func(log key) bool {
		host, _, _ := strings.Cut(log.Name(), "/")
		return origin.SameSite(host, domain)
	})
}

// WithoutWitnesses returns a policy that believes the logs of p on their own word.
func (p *Policy) WithoutWitnesses() *Policy { return &Policy{logs: p.logs} }

// Witnesses lists the witnesses in the order of the policy.
func (p *Policy) Witnesses() []Witness {
	list := make([]Witness, len(p.witnesses))
	for i, w := range p.witnesses {
		list[i] = w.Witness
	}
	return list
}

// ParsePolicy reads a c2sp.org/tlog-policy file:
//
//	log <vkey>
//	witness one <vkey> https://one.example/
//	witness two <vkey> https://two.example/
//	group both all one two
//	quorum both
//
// No key may appear twice and no name may be a member twice, so that a key
// counts once. A policy with no log line believes nothing before [Policy.WithLog].
func ParsePolicy(data []byte) (*Policy, error) {
	if int64(len(data)) > limit.Policy.Max {
		return nil, limit.Policy.Exceeded()
	}
	data, err := text.Lines(data)
	if err != nil {
		return nil, err
	}
	p := policyParser{names: map[string]*group{}, used: map[string]bool{}}
	for i, line := range bytes.Split(data, []byte("\n")) {
		if err := p.line(string(line)); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	if !p.hasQuorum {
		return nil, problem.BadInput.Errorf("the log policy has no quorum line").
			WithHint(`end it with "quorum NAME", or "quorum none" to ask for no witness`)
	}
	return &p.Policy, nil
}

type policyParser struct {
	Policy
	names     map[string]*group
	used      map[string]bool // names that are a member of a group
	hasQuorum bool
}

func (p *policyParser) line(line string) error {
	if strings.ContainsFunc(line, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
		return errors.New("a control character is not allowed")
	}
	f := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	switch {
	case len(f) == 0 || f[0][0] == '#':
		return nil
	case len(p.logs)+len(p.names) >= limit.LogPolicyItems.Max && f[0] != "quorum":
		return limit.LogPolicyItems.Exceeded()
	case f[0] == "log" && (len(f) == 2 || len(f) == 3):
		return p.addLog(f[1])
	case f[0] == "witness" && (len(f) == 3 || len(f) == 4):
		return p.addWitness(Witness{Name: f[1], Key: f[2], URL: strings.Join(f[3:], "")})
	case f[0] == "group" && len(f) >= 4:
		return p.addGroup(f[1], f[2], f[3:])
	case f[0] == "quorum" && len(f) == 2:
		return p.setQuorum(f[1])
	}
	return problem.BadInput.Errorf("not a line of a log policy").
		WithHint(`a line is "log VKEY [URL]", "witness NAME VKEY [URL]", ` +
			`"group NAME all|any|N MEMBER..." or "quorum NAME"`)
}

func (p *Policy) addLog(vkey string) error {
	k, err := p.newKey(vkey, formats.NewVerifier)
	if err == nil {
		p.logs = append(p.logs, k)
	}
	return err
}

func (p *policyParser) addWitness(w Witness) error {
	k, err := p.newKey(w.Key, formats.NewVerifierForCosignatureV1)
	if err != nil {
		return err
	}
	p.witnesses = append(p.witnesses, witness{w, k})
	return p.define(w.Name, &group{witness: len(p.witnesses) - 1})
}

// newKey reads a vkey that p does not have yet. Its errors never repeat the
// input, which may be a private key given by mistake.
func (p *Policy) newKey(vkey string, open func(string) (note.Verifier, error)) (key, error) {
	if strings.HasPrefix(vkey, "PRIVATE+KEY+") {
		return key{}, problem.BadInput.Errorf("this is a private key, not a vkey").
			WithHint("give the public vkey that ardsign log init printed")
	}
	v, err := open(vkey)
	_, rest, _ := strings.Cut(vkey, "+")
	_, encoded, _ := strings.Cut(rest, "+")
	raw, _ := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(raw) < 2 {
		return key{}, problem.BadInput.Errorf("not a vkey of a supported type").
			WithHint("a vkey is NAME+HASH+KEY, as ardsign log init prints it")
	}
	k := key{v, string(raw[1:])}
	same := func(other key) bool {
		return other.public == k.public || other.Name() == k.Name() && other.KeyHash() == k.KeyHash()
	}
	sameWitness := func(w witness) bool { return same(w.key) }
	if slices.ContainsFunc(p.logs, same) || slices.ContainsFunc(p.witnesses, sameWitness) {
		return key{}, fmt.Errorf("the key of %s is already in the policy, and a key counts once", k.Name())
	}
	return k, nil
}

func (p *policyParser) addGroup(name, threshold string, members []string) error {
	g := &group{}
	for _, member := range members {
		switch {
		case p.names[member] == nil:
			return fmt.Errorf("%q is not a witness or group of an earlier line", member)
		case p.used[member]:
			return fmt.Errorf("%q is already a member, and a witness counts once", member)
		}
		p.used[member] = true
		g.members = append(g.members, p.names[member])
	}
	switch threshold {
	case "any":
		g.threshold = 1
	case "all":
		g.threshold = len(members)
	default:
		n, err := strconv.ParseUint(threshold, 10, 16)
		g.threshold = int(n)
		if err != nil || n < 1 || g.threshold > len(members) {
			return fmt.Errorf("the threshold %q is not any, all or a number from 1 to %d", threshold, len(members))
		}
	}
	return p.define(name, g)
}

func (p *policyParser) define(name string, g *group) error {
	if name == "none" || p.names[name] != nil {
		return fmt.Errorf("the name %q is taken", name)
	}
	p.names[name] = g
	return nil
}

func (p *policyParser) setQuorum(name string) error {
	switch {
	case p.hasQuorum:
		return errors.New("a policy has one quorum line")
	case name != "none" && p.names[name] == nil:
		return fmt.Errorf("%q is not a witness or group of an earlier line", name)
	}
	p.hasQuorum, p.quorum = true, p.names[name]
	return nil
}
