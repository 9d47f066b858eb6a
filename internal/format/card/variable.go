package card

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// A user holds the values that were given for the variables of one entry's card.
type user struct {
	identifier string
	values     map[string]string
}

// An input is a variable or an argument, as server.json describes it.
type input struct {
	name string
	// value is the card's fixed one, and fallback its default. Either may be absent.
	value, fallback    jsondoc.Value
	choices            []string
	isRequired, secret bool
}

func readInput(name string, v jsondoc.Value) input {
	return input{
		name: name, value: v.Get("value"), fallback: v.Get("default"), choices: v.Get("choices").Texts(),
		isRequired: isRequired(v), secret: spelled(v, "isSecret").IsTrue(),
	}
}

// spelled returns a member that older drafts write in snake_case.
func spelled(object jsondoc.Value, name string) jsondoc.Value {
	if values := Spellings(object, name); len(values) > 0 {
		return values[0]
	}
	return jsondoc.Absent
}

// IsVariableName reports whether a user can give a value to a variable of this name.
func IsVariableName(name string) bool { return variableName().MatchString(name) }

var variableName = lazy.Regexp(`^\w[\w.-]{0,99}$`)

// An unfilledError says that an input has no value.
type unfilledError struct {
	input
	identifier string
}

func (e unfilledError) Error() string {
	message := "the variable " + quote(e.name) + " has no value"
	switch {
	case !IsVariableName(e.name):
		return message
	case e.secret:
		return fmt.Sprintf("%s, and %s gives none to a secret, which process lists and logs would show", message, option.Vars)
	}
	flag, value := e.name, "VALUE"
	if e.identifier != "" {
		flag = e.identifier + "=" + e.name
	}
	if len(e.choices) > 0 {
		value += ", one of " + e.listChoices()
	}
	return fmt.Sprintf("%s: give it with %s %s=%s", message, option.Vars, flag, value)
}

func (in input) listChoices() string { return text.Shorten(fmt.Sprintf("%q", in.choices), 200) }

// valueOf returns the card's fixed value, or else the user's, or else the card's
// default. isFree says that the result is the user's own text, which the card nowhere has.
func (u user) valueOf(in input) (value string, isFree bool, err error) {
	value, isGiven := u.values[in.name]
	switch {
	case in.value.IsString():
		return in.value.Text(), false, nil
	case !isGiven && in.fallback.IsString():
		return in.fallback.Text(), false, nil
	case !isGiven:
		return "", false, unfilledError{in, u.identifier}
	case in.secret:
		return "", false, refusedValue(in.name, "is a secret, which process lists and logs would show")
	case len(in.choices) > 0 && !slices.Contains(in.choices, value):
		return "", false, refusedValue(in.name, "must be one of "+in.listChoices())
	}
	return value, len(in.choices) == 0, nil
}

// refusedValue does not repeat the value, which may be a secret.
func refusedValue(name, why string) error { return fmt.Errorf("%s %s %s", option.Vars, name, why) }

var placeholder = lazy.Regexp(`\{[^{}]*\}`)

// A filler returns what stands in for a variable. before is the text that is filled, and after the template's rest.
type filler func(name, before, after string) (string, error)

// expand replaces each {variable} in a template, once: no value is searched for more.
func expand(template string, bound limit.Size, fill filler) (string, error) {
	var filled strings.Builder
	for {
		at := placeholder().FindStringIndex(template)
		if at == nil {
			return filled.String() + template, nil
		}
		filled.WriteString(template[:at[0]])
		value, err := fill(template[at[0]+1:at[1]-1], filled.String(), template[at[1]:])
		if err != nil {
			return "", err
		}
		filled.WriteString(value)
		if err := bound.Check(int64(filled.Len())); err != nil {
			return "", fmt.Errorf("it is %w", err)
		}
		template = template[at[1]:]
	}
}

// variablesOf reads those of a remote or an argument.
func variablesOf(owner jsondoc.Value) map[string]input {
	variables := map[string]input{}
	for name, v := range owner.Get("variables").Members() {
		variables[name] = readInput(name, v)
	}
	return variables
}
