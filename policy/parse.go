package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// A parser builds one Policy.
type parser struct {
	policy *Policy
	// waived holds each name under a `waives`, to be checked once all rules are read.
	waived     []node
	warned     map[string]bool
	labellings []labelling
}

// Parse reads a policy file, and compiles its expressions. An unknown key is
// an error, and so is a match that would let an entry through by matching nothing.
// Errors give the line and column. Show [Policy.Warnings] to the file's author.
func Parse(data []byte) (*Policy, error) {
	if int64(len(data)) > limit.Policy.Max {
		return nil, limit.Policy.Exceeded()
	}
	root, err := fileFormat.Load(data)
	if err != nil {
		return nil, err
	}

	p := &parser{policy: &Policy{digest: catalog.Sum(data)}, warned: map[string]bool{}}
	if err := p.readLabelsFirst(root); err != nil {
		return nil, err
	}
	err = readFields(root, "the policy",
		field{"version", readVersion},
		field{"readAs", p.readReadAs},
		field{"labels", func(node) error { return nil }},
		listField("reviews", p.readReview),
		listField("rules", p.readRule),
		listField("deny", p.readDeny),
		listField("exceptions", p.readException),
		listField("access", p.readAccess),
	)
	if err != nil {
		return nil, err
	}
	if !root.Has("version") {
		return nil, root.Errorf("the policy has no version").WithHint("start it with version: 1")
	}
	if err := p.checkWaived(); err != nil {
		return nil, err
	}
	if err := p.policy.checkDoubts(); err != nil {
		return nil, err
	}
	p.policy.hasAccess = root.Has("access")
	p.warnOfIdleReviews()
	return p.policy, nil
}

// readLabelsFirst reads `labels`, wherever the file has them, since any match may test one.
func (p *parser) readLabelsFirst(root node) error {
	labels := listField("labels", p.readLabelling)
	return root.Pairs("the policy", func(key, value node) error {
		if key.Value != labels.key {
			return nil
		}
		return labels.read(value)
	})
}

// warnf notes what is legal, but unlikely to be meant.
func (p *parser) warnf(at node, format string, args ...any) {
	warning := at.Errorf(format, args...).Error()
	if !p.warned[warning] { // an alias repeats a place
		p.warned[warning] = true
		p.policy.warnings = append(p.policy.warnings, warning)
	}
}

func readVersion(n node) error {
	if n.Value != "1" {
		return n.Errorf("version %q is not known", n.Value).WithHint("this release reads version: 1")
	}
	return nil
}

var cardTypes = map[string]mediatype.Type{"mcp": mediatype.MCPCard, "a2a": mediatype.A2ACard}

func (p *parser) readReadAs(n node) error {
	p.policy.readAs = map[string]mediatype.Type{}
	return n.Pairs("readAs", func(identifier, value node) error {
		if err := checkIdentifier(identifier.Value); err != nil {
			return identifier.Errorf("%w", err)
		}
		kind, err := oneOf(value, "readAs", "mcp", "a2a")
		p.policy.readAs[identifier.Value] = cardTypes[kind]
		return err
	})
}

// ruleFields returns the keys that `rules` and `deny` have in common.
func (p *parser) ruleFields(r *rule) []field {
	return []field{
		textField("name", &r.name),
		{"description", func(n node) error {
			description, err := n.Text("description")
			r.description = strings.Join(strings.Fields(description), " ") // it is shown on one line
			return err
		}},
		{"mode", func(n node) error {
			mode, err := oneOf(n, "mode", "enforce", "warn")
			r.warns = mode == "warn"
			return err
		}},
		p.matchField(&r.match),
	}
}

func (p *parser) readRule(n node) error {
	r := &rule{name: fmt.Sprintf("rules[%d]", len(p.policy.rules))}
	p.policy.rules = append(p.policy.rules, r)
	fields := append(p.ruleFields(r),
		field{"require", func(n node) error { return p.readRequire(n, r) }},
		field{"tools", func(n node) error { return p.readTools(n, r) }},
	)
	return readFields(n, "a rule", fields...)
}

func (p *parser) readDeny(n node) error {
	r := &rule{name: fmt.Sprintf("deny[%d]", len(p.policy.deny))}
	p.policy.deny = append(p.policy.deny, r)
	fields := append(p.ruleFields(r),
		field{"endpoints", func(n node) error { return p.readDeniedEndpoints(n, r) }},
	)
	return readFields(n, "a deny rule", fields...)
}

// toolFields returns the keys that pick tools by name. doubt gets the first denial that is likely to match nothing.
func (p *parser) toolFields(list *toolList, doubt *error) []field {
	readDenied := func(item node) error {
		if err := checkGlob(item.Value); err != nil {
			return item.Errorf("%w", err)
		}
		*doubt = cmp.Or(*doubt, p.doubt(item, "tools", doubtTool(item.Value)))
		list.deny = append(list.deny, item.Value)
		return nil
	}
	return []field{
		textsField("allow", &list.allow, checkGlob),
		{"deny", func(n node) error { return eachText(n, "deny", readDenied) }},
	}
}

func (p *parser) readTools(n node, r *rule) error {
	list := toolList{rule: r}
	pins := true
	err := readFields(n, "tools", append(p.toolFields(&list, &r.doubt), booleanField("pin", &pins))...)
	if err != nil {
		return err
	}
	r.unpinsTools = !pins
	if !n.Has("allow") && !n.Has("deny") && !n.Has("pin") {
		return n.Errorf("tools needs allow, deny or pin").WithHint(`write tools: {deny: ["delete_*"]}`)
	}
	if len(list.deny) > 0 || len(list.allow) > 0 && !slices.Contains(list.allow, "*") {
		r.tools = &list
	}
	return nil
}

func (p *parser) readException(n node) error {
	e := &exception{name: fmt.Sprintf("exceptions[%d]", len(p.policy.exceptions))}
	p.policy.exceptions = append(p.policy.exceptions, e)
	readWaives := func(n node) error {
		return eachText(n, "waives", func(name node) error {
			e.waives = append(e.waives, name.Value)
			p.waived = append(p.waived, name)
			return nil
		})
	}
	err := readFields(n, "an exception",
		textField("name", &e.name),
		p.matchField(&e.match),
		field{"waives", readWaives},
		field{"until", e.readUntil},
		textField("reason", &e.reason),
	)
	if err != nil {
		return err
	}
	for _, key := range []string{"waives", "until", "reason"} {
		if !n.Has(key) {
			return n.Errorf("an exception needs %s", key).
				WithHint("write waives: [RULE], until: 2027-03-31 and reason: TEXT")
		}
	}
	return nil
}

// checkWaived refuses a name that is no rule's, since that exception would do nothing.
func (p *parser) checkWaived() error {
	known := map[string]bool{}
	for _, r := range p.policy.rules {
		known[r.name] = true
	}
	for _, name := range p.waived {
		if known[name.Value] {
			continue
		}
		if slices.ContainsFunc(p.policy.deny, func(r *rule) bool { return r.name == name.Value }) {
			return name.Errorf("%q is a deny rule, which no exception can waive", name.Value).
				WithHint("narrow its match instead")
		}
		return name.Errorf("no rule is named %q", name.Value).WithHint("list the names of items under rules")
	}
	return nil
}
