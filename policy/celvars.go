package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"
	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/verify"
)

// variables supplies an expression's variables as they are asked for.
type variables struct {
	check        *check
	attestations []verify.Attestation
	destinations *destinations
	withOmitted  bool // endpoints includes the addresses that are no endpoints
	artifact     any
	// respelledTags, if set, takes the place of entry.tags.
	respelledTags []any

	entryRead bool
	// err fails the expression, whatever its result: has(entry.x) would take a
	// member that could not be decoded for one that is absent.
	err error

	steps uint64 // CEL's own cost of the runs so far
	meter meter
}

// readCard sets the variables that need the artifact, if the expression reads
// them. If it is not in, it returns the request for it, or the denial.
func (vars *variables) readCard() *Decision {
	c := vars.check
	if c.rule.cel.reads.endpoints {
		found, d := c.readDestinations()
		if d != nil {
			return d
		}
		vars.destinations = found
	}
	if c.rule.cel.reads.artifact {
		content, d := c.readArtifact()
		if d != nil {
			return d
		}
		value, err := decodeArtifact(content)
		if err != nil {
			// As a value, so that `mediaType != "…" || artifact.x` passes other types.
			value = types.NewErr("the artifact cannot be read: %v", err)
		}
		vars.artifact = value
	}
	return nil
}

func (vars *variables) hasOmitted() bool {
	return vars.destinations != nil && len(vars.destinations.all) > vars.destinations.usable
}

// Parent implements [interpreter.Activation].
func (*variables) Parent() interpreter.Activation { return nil }

// ResolveName implements [interpreter.Activation].
func (vars *variables) ResolveName(name string) (any, bool) {
	switch name {
	case meterVariable:
		return &vars.meter, true
	case "entry":
		if vars.respelledTags != nil {
			entry := maps.Clone(vars.entry())
			entry["tags"] = vars.respelledTags
			return entry, true
		}
		return vars.entry(), true
	case "publisher":
		return vars.check.view.publisher, true
	case "signer":
		return vars.check.signer(), true
	case "mediaType":
		return string(vars.check.view.readAs), true
	case "now":
		return vars.check.Now, true
	case "attestations":
		return vars.attestationList(), true
	case "endpoints":
		return vars.endpointList(), true
	case "artifact":
		return vars.artifact, true
	}
	return nil, false
}

// entry decodes only the members that the expression can look at.
func (vars *variables) entry() map[string]any {
	v := vars.check.view
	if vars.entryRead {
		return v.decoded
	}
	vars.entryRead = true
	if v.decoded == nil {
		v.decoded = map[string]any{}
	}
	reads := &vars.check.rule.cel.reads
	members := v.readable()
	for i := range members {
		m := &members[i]
		if !reads.wholeEntry && !slices.Contains(reads.members, m.name) {
			continue
		}
		if _, done := v.decoded[m.name]; done {
			continue
		}
		value, err := decodeMember(m)
		if err != nil {
			vars.err = errors.Join(vars.err, fmt.Errorf("entry.%s is %w", m.name, err))
			continue
		}
		v.decoded[m.name] = value
	}
	return v.decoded
}

// mapWeight is the work of building one item of attestations or endpoints.
const mapWeight = 8 * elementWeight

func (vars *variables) attestationList() []any {
	vars.meter.charge(int64(len(vars.attestations)) * mapWeight)
	list := make([]any, len(vars.attestations))
	for i, a := range vars.attestations {
		list[i] = map[string]any{
			"type":         a.Type,
			"issuer":       a.Issuer,
			"selfAsserted": a.SelfAsserted,
			"uri":          a.URI,
			"digest":       string(a.Digest),
			"status":       string(a.Status),
			"signedAt":     a.SignedAt,
		}
	}
	return list
}

func (vars *variables) endpointList() any {
	found := vars.destinations
	if found.err != nil {
		return types.NewErr("the endpoints are not known: %v", found.err)
	}
	if found.isLocal {
		return types.NewErr("the endpoints are not known: %s", runsLocally) // all() would hold for an empty list
	}
	shown := found.all
	if !vars.withOmitted {
		shown = shown[:found.usable]
	}
	vars.meter.charge(int64(len(shown)) * mapWeight)
	list := make([]any, len(shown))
	for i, to := range shown {
		list[i] = map[string]string{
			"protocol":  string(to.Protocol),
			"transport": string(to.Transport),
			"url":       to.URL,
			"host":      to.host,
		}
	}
	return list
}

func decodeArtifact(c content) (any, error) {
	if c.err != nil {
		return nil, c.err
	}
	// The strict reader refuses what two programs could read differently, such as a duplicate member.
	doc, err := jsondoc.Parse(c.bytes)
	if err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	return decode(doc.Root)
}

// decodeMember spares the usual members the general decoder, which is slow.
func decodeMember(m *member) (any, error) {
	if texts := m.asTexts(); texts != nil {
		return types.NewStringList(types.DefaultTypeAdapter, texts), nil
	}
	if m.value.IsString() && len(m.value) <= maxTexts {
		return types.String(m.value.Text()), nil
	}
	return decode(m.value)
}

func decode(v jsondoc.Value) (any, error) {
	if int64(len(v)) > limit.CELMember.Max {
		return nil, limit.CELMember.Exceeded()
	}
	var value any
	if err := json.Unmarshal([]byte(v), &value); err != nil {
		return nil, fmt.Errorf("unreadable: %w", err)
	}
	return value, nil
}
