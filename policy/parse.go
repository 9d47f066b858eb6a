package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/verify"
)

var errTrustPath = problem.BadInput.Errorf("a trust manifest cannot be matched on: anyone may add one to an entry").
	WithHint("use `attestations` or `signers` under `require`, which count only what is signed")

// Parse reads a policy file, and compiles its expressions. An unknown key is
// an error, and errors give the line and column.
func Parse(data []byte) (*Policy, error) {
	if int64(len(data)) > limit.Policy.Max {
		return nil, limit.Policy.Exceeded()
	}
	root, err := load(data)
	if err != nil {
		return nil, err
	}
	var rules, deny []*rule
	versioned := false
	list := func(key string, into *[]*rule) field {
		return field{key, func(n node) error {
			return n.each(key, func(item node) error {
				r := &rule{name: fmt.Sprintf("%s[%d]", key, len(*into)), denies: key == "deny"}
				*into = append(*into, r)
				return r.read(item)
			})
		}}
	}
	version := field{"version", func(n node) error {
		if versioned = n.Value == "1"; !versioned {
			return n.errorf("version %q is not known", n.Value).WithHint("this release reads version: 1")
		}
		return nil
	}}
	if err := root.fields("the policy", version, list("rules", &rules), list("deny", &deny)); err != nil {
		return nil, err
	}
	if !versioned {
		return nil, root.errorf("the policy has no version").WithHint("start it with version: 1")
	}
	return &Policy{ordered: append(deny, rules...), digest: catalog.Sum(data)}, nil
}

func (r *rule) read(n node) error {
	name := field{"name", func(n node) (err error) { r.name, err = n.text("name"); return err }}
	match := field{"match", func(n node) error { return n.pairs("match", r.readCondition) }}
	if r.denies {
		return n.fields("a deny rule", name, match)
	}
	return n.fields("a rule", name, match, field{"require", r.readRequire})
}

func (r *rule) readCondition(key, value node) error {
	if first, _, _ := strings.Cut(key.Value, "."); isTrustMember(first) || slices.Contains([]string{"signer", "signers", "attestations"}, first) {
		return key.errorf("%w", errTrustPath)
	}
	checks := map[string]func(string) error{"publisher": checkPublisher, "identifier": checkIdentifier}
	values, err := value.texts(key.Value, checks[key.Value])
	r.match = append(r.match, condition{key.Value, values})
	return err
}

// checkPublisher catches a value that never matches, which in a deny would fail open.
func checkPublisher(s string) error {
	if !identity.IsDomain(s) {
		return problem.BadInput.Errorf("the publisher %q is not a lower-case domain", s).
			WithHint("write it as acme.example; for a pattern, use cel: publisher.endsWith(\".acme.example\")")
	}
	return nil
}

func checkIdentifier(s string) error {
	if strings.HasSuffix(s, "*") {
		return problem.BadInput.Errorf("%q would match only itself: match has no wildcards", s).
			WithHint(`match on publisher, or use cel: entry.identifier.startsWith("…")`)
	}
	return nil
}

func checkSigner(s string) error {
	if !identity.IsSignerPattern(s) {
		return problem.BadInput.Errorf("%q is not a signer", s).
			WithHint("write did:web:acme.example, spiffe://acme.example/ci/release or spiffe://acme.example/ci/*")
	}
	return nil
}

func (r *rule) readRequire(n node) error {
	return n.fields("require",
		field{"attestations", func(n node) error { return n.each("attestations", r.readAttestation) }},
		field{"signers", func(n node) (err error) { r.signers, err = n.texts("signers", checkSigner); return err }},
		field{"covers", r.readCovers},
		field{"snapshot", func(n node) (err error) { r.snapshot, err = n.boolean("snapshot"); return err }},
		field{"logged", func(n node) (err error) { r.logged, err = n.boolean("logged"); return err }},
		field{"cel", r.readCEL},
	)
}

func (r *rule) readCovers(n node) error {
	covers := verify.Coverage(n.Value)
	if r.release = covers == verify.CoversRelease; !r.release && covers != verify.CoversEntry {
		return n.errorf("covers must be entry or release")
	}
	return nil
}

func (r *rule) readCEL(n node) error {
	source, err := n.text("cel")
	if err != nil {
		return err
	}
	if r.cel, err = compile(source); err != nil {
		return n.errorf("cel: %w", err)
	}
	return nil
}

func (r *rule) readAttestation(n node) error {
	var need attestationNeed
	err := n.fields("an attestation",
		field{"type", func(n node) (err error) { need.typ, err = n.text("type"); return err }},
		field{"issuers", func(n node) (err error) { need.issuers, err = n.texts("issuers", checkSigner); return err }},
		field{"digests", func(n node) error {
			_, err := n.texts("digests", func(s string) error {
				digest, err := catalog.ParseDigest(s)
				if need.digests = append(need.digests, digest); err != nil {
					return problem.BadInput.Errorf("%w", err).WithHint("write sha256: and what sha256sum prints for the report")
				}
				return nil
			})
			return err
		}},
		field{"signedWithin", func(n node) (err error) {
			if need.signedWithin, err = text.ParseDuration(n.Value); err != nil || need.signedWithin == 0 {
				return n.errorf("signedWithin must be a span of time such as 365d")
			}
			return nil
		}},
	)
	if err == nil && need.typ == "" {
		err = n.errorf("an attestation needs a type").WithHint("write - type: SOC2-Type2")
	}
	r.attestations = append(r.attestations, need)
	return err
}
