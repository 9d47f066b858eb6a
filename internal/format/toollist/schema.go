package toollist

import (
	"slices"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// sortRequired returns a canonical definition with each `required` of its schemas sorted.
// Some servers build it from a set, whose order changes with each start.
func sortRequired(definition jsondoc.Value) jsondoc.Value {
	return definition.Map(func(name string, member jsondoc.Value) jsondoc.Value {
		if name == "inputSchema" || name == "outputSchema" {
			return sortSchema(member)
		}
		return member
	})
}

// sortSchema follows only the keywords that hold schemas. Any other may hold data, in which order counts.
func sortSchema(schema jsondoc.Value) jsondoc.Value {
	if schema.IsArray() {
		schemas := slices.Collect(schema.Elements())
		for i := range schemas {
			schemas[i] = sortSchema(schemas[i])
		}
		return jsondoc.Array(schemas...)
	}
	return schema.Map(func(keyword string, value jsondoc.Value) jsondoc.Value {
		switch keyword {
		case "required":
			return sortNames(value)
		case "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems", "contains",
			"additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties", "contentSchema":
			return sortSchema(value)
		case "properties", "patternProperties", "$defs", "definitions", "dependentSchemas":
			return value.Map(func(_ string, v jsondoc.Value) jsondoc.Value { return sortSchema(v) })
		case "dependentRequired", "dependencies":
			return value.Map(func(_ string, v jsondoc.Value) jsondoc.Value { return sortNames(sortSchema(v)) })
		}
		return value
	})
}

func sortNames(names jsondoc.Value) jsondoc.Value {
	if !names.IsArray() || len(names.Texts()) != names.Len() {
		return names
	}
	return jsondoc.Array(slices.Sorted(names.Elements())...)
}
