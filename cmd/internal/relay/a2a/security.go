package a2a

import (
	"slices"

	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// Security lists the ways in which a client may authenticate to the gate. Any one will do.
type Security struct {
	Bearer bool
	// OpenIDConnect is the URL of the issuer's metadata, or "".
	OpenIDConnect string
	MutualTLS     bool
}

// A scheme is one of those ways.
type scheme struct {
	// name is ours. A2A 1.0 puts the details under member, and 0.3 beside the type.
	name, member, typ string
	details           jsondoc.Value
}

func (s Security) schemes() []scheme {
	var all []scheme
	if s.Bearer {
		all = append(all, scheme{"ardgate", "httpAuthSecurityScheme", "http", `{"scheme":"Bearer"}`})
	}
	if s.OpenIDConnect != "" {
		details := jsondoc.Absent.SetText("openIdConnectUrl", s.OpenIDConnect)
		all = append(all, scheme{"ardgate-oidc", "openIdConnectSecurityScheme", "openIdConnect", details})
	}
	if s.MutualTLS {
		all = append(all, scheme{"ardgate-svid", "mtlsSecurityScheme", "mutualTLS", `{"description":"An X.509-SVID"}`})
	}
	return all
}

// replaceIn returns a card that asks for the gate's credential, in each version of A2A that the
// card is written for. The agent's own is the gate's to show, and a client must not send it.
//
// isProto says that the card is in the JSON of Protocol Buffers, as A2A 0.3 has it over HTTP+JSON alone.
func (s Security) replaceIn(agentCard jsondoc.Value, isProto bool) jsondoc.Value {
	agentCard = withoutSecurity(agentCard).Map(func(name string, member jsondoc.Value) jsondoc.Value {
		if !card.Spells(name, "skills") || !member.IsArray() {
			return member
		}
		var skills []jsondoc.Value
		for skill := range member.Elements() {
			skills = append(skills, withoutSecurity(skill))
		}
		return jsondoc.Array(skills...)
	})

	isCurrent := isProto || len(card.Spellings(agentCard, card.SupportedInterfaces)) > 0
	isLegacy := !isProto && len(card.Spellings(agentCard, "url")) > 0
	var schemes jsondoc.Value
	var requirements, legacyRequirements []jsondoc.Value
	for _, offered := range s.schemes() {
		var described jsondoc.Value
		if isLegacy {
			described = offered.details.SetText("type", offered.typ)
			legacyRequirements = append(legacyRequirements, jsondoc.Absent.Set(offered.name, "[]"))
		}
		if isCurrent {
			described = described.Set(offered.member, offered.details)
			requirements = append(requirements, jsondoc.Absent.Set("schemes", jsondoc.Absent.Set(offered.name, `{"list":[]}`)))
		}
		schemes = schemes.Set(offered.name, described)
	}
	agentCard = agentCard.Set("securitySchemes", schemes)
	if isProto {
		requirements, legacyRequirements = nil, requirements
	}
	if requirements != nil {
		agentCard = agentCard.Set("securityRequirements", jsondoc.Array(requirements...))
	}
	if legacyRequirements != nil {
		agentCard = agentCard.Set("security", jsondoc.Array(legacyRequirements...))
	}
	return agentCard
}

// securityMembers say how to authenticate. Cards from before A2A 0.2 have the last.
var securityMembers = []string{"securitySchemes", "securityRequirements", "security", "authentication"}

func withoutSecurity(object jsondoc.Value) jsondoc.Value {
	return object.Filter(func(member string) bool {
		return !slices.ContainsFunc(securityMembers, func(name string) bool { return card.Spells(member, name) })
	})
}
