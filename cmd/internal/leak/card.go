package leak

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// Sites write cards in many shapes, so these patterns go by a member's name, as [words] spells it.
var (
	// cardMember, at the root, tells a card, a manifest or a DID document from other JSON.
	cardMember = lazy.Regexp(`^(entries|remotes|packages|url|endpoints?|transports?|server(_info|_url)?|` +
		`mcp_servers|(supported|additional)_interfaces|skills|service|headers|environment_variables)$`)
	// illustration is a member whose content is shown, and never sent.
	illustration = lazy.Regexp(`(^|_)(examples?|(in|out)put_schema|icons?|logo|image)(_url)?$`)
	inputList    = lazy.Regexp(`(^|_)(headers|env|variables|arguments|args)$`)
	urlMember    = lazy.Regexp(`(^|_)(url|uri|endpoint)s?$`)
	// secretMember leaves out a bare key or signature, which is public in a manifest.
	secretMember = lazy.Regexp(`(^|_)(api_?key|token|secret|password|authorization|bearer|credentials)$`)

	authorization = lazy.Regexp(`(?i)^(proxy-)?authorization$`)
	// bareFlag matches an argument whose value may be the next one.
	bareFlag = lazy.Regexp(`^-[\w-]+$`)
	// setTo matches an argument such as API_KEY=…, --token=… or "Authorization: …".
	setTo = lazy.Regexp(`^([\w-]+)(?:=|: )(.*)$`)
)

// checkCards refuses a card or a manifest that holds a credential. Other files pass.
func checkCards(name string, data []byte) error {
	if !startsAsJSON(data) {
		return nil
	}
	doc, err := jsondoc.Parse(data)
	if err != nil || doc.Root.Get("spdxVersion") != "" {
		return nil
	}
	for member := range doc.Root.Members() {
		if cardMember().MatchString(words(member)) {
			c := cardCheck{file: name, roles: map[string]role{}}
			return c.walk(doc.Root, role{})
		}
	}
	return nil
}

// startsAsJSON spares the parser, which copies its input, all that is no object in UTF-8 or UTF-16.
func startsAsJSON(data []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(data, "\ufeff\xff\xfe\x00 \t\r\n"), []byte("{"))
}

// A role is what a member's name says of its value.
type role struct {
	isIllustration, isInputList, isURL, isSecret bool
}

// A cardCheck is one walk through a document.
type cardCheck struct {
	file string
	// path leads to the value that is being checked.
	path []string
	// roles remembers each name, since a large manifest repeats a few.
	roles map[string]role
}

func (c *cardCheck) roleOf(name string) role {
	r, isKnown := c.roles[name]
	if !isKnown {
		spelled := words(name)
		r = role{
			isIllustration: illustration().MatchString(spelled),
			isInputList:    inputList().MatchString(spelled),
			isURL:          urlMember().MatchString(spelled),
			isSecret:       secretMember().MatchString(spelled),
		}
		c.roles[name] = r
	}
	return r
}

// walk checks a value and all that is in it.
func (c *cardCheck) walk(v jsondoc.Value, r role) error {
	if v.IsString() {
		return c.checkText(v, r)
	}
	index, flag := 0, ""
	for element := range v.Elements() {
		if err := c.descend(strconv.Itoa(index), element, role{isURL: r.isURL}, r.isInputList, flag); err != nil {
			return err
		}
		index++
		flag = bareFlag().FindString(element.Text())
	}
	for name, member := range v.Members() {
		if err := c.descend(name, member, c.roleOf(name), r.isInputList, name); err != nil {
			return err
		}
	}
	return nil
}

// descend checks a member or an element. An input may go by inputName, if it has no name of its own.
func (c *cardCheck) descend(step string, v jsondoc.Value, r role, isInput bool, inputName string) error {
	if r.isIllustration && !isInput {
		return nil
	}
	c.path = append(c.path, step)
	defer func() { c.path = c.path[:len(c.path)-1] }()
	if isInput || v.IsObject() && declared(v).IsTrue() {
		if err := c.checkInput(inputName, v); err != nil {
			return err
		}
	}
	return c.walk(v, r)
}

// declared returns an input's word on whether it is secret.
func declared(input jsondoc.Value) jsondoc.Value {
	if !strings.Contains(string(input), `ecret"`) {
		return jsondoc.Absent
	}
	return cmp.Or(input.Get("isSecret"), input.Get("is_secret"), input.Get("secret"))
}

// checkInput checks a header, a variable or an argument. It is an object as in server.json, or only its value.
func (c *cardCheck) checkInput(name string, input jsondoc.Value) error {
	name = cmp.Or(input.Get("name").Text(), input.Get("valueHint").Text(), name)
	word := declared(input)
	isSecret := word.IsTrue() || authorization().MatchString(name)
	isPublic := word == "false"
	for _, v := range []jsondoc.Value{input, input.Get("value"), input.Get("default")} {
		value := v.Text()
		if _, err := strconv.Atoi(string(v)); err == nil {
			value = string(v)
		}
		pair := setTo().FindStringSubmatch(value)
		isNamedSecret := isCredential(name, value) || pair != nil && isCredential(pair[1], pair[2])
		if isSecret && isLiteral(value) || isIssued(value) {
			return c.refuse("a secret value")
		}
		if isNamedSecret && !isPublic {
			return c.refuse("a value that is named like a secret").
				WithHint(`%s; if it is public, give it "isSecret": false`, leaveItOut)
		}
		if part := credentialIn(value, false); part != "" && strings.Contains(value, "://") {
			return c.refuse("a URL with " + part)
		}
	}

	if isSecret {
		return c.checkVariables(input)
	}
	return nil
}

// checkVariables checks what fills in a secret's template. The variables need not be marked themselves.
func (c *cardCheck) checkVariables(secret jsondoc.Value) error {
	for name, variable := range secret.Get("variables").Members() {
		value := cmp.Or(variable.Get("value").Text(), variable.Get("default").Text())
		isWhole := scheme().ReplaceAllString(secret.Get("value").Text(), "") == "{"+name+"}"
		if isLiteral(value) && (isWhole || declared(variable) != "false" && looksRandom(value, 12)) {
			return c.refuse("a secret value in a variable")
		}
	}
	return nil
}

func (c *cardCheck) checkText(v jsondoc.Value, r role) error {
	switch {
	case r.isURL:
		// A repository's URL often has a user name, which is its owner's.
		if part := credentialIn(v.Text(), !slices.Contains(c.path, "repository")); part != "" {
			return c.refuse("a URL with " + part)
		}
	case r.isSecret:
		// Outside an input, such a member mostly holds prose, a URL or a public address.
		value := scheme().ReplaceAllString(v.Text(), "")
		isBare := !strings.ContainsAny(value, " :") && !strings.HasPrefix(value, "0x")
		if isIssued(value) || isBare && looksRandom(value, 16) {
			return c.refuse("a secret value")
		}
	}
	return nil
}

const leaveItOut = "leave the secret out, or put a variable such as {token} in its place for each user to fill in"

func (c *cardCheck) refuse(what string) *problem.Error {
	pointer := ""
	for _, step := range c.path {
		pointer += "/" + jsondoc.EscapePointer(text.Shorten(step, 100))
	}
	return problem.BadInput.Errorf("%s holds %s at %s, and is not published", c.file, what, pointer).
		WithHint("%s; if it was ever deployed, revoke it", leaveItOut)
}
