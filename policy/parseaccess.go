package policy

import (
	"fmt"
	"strings"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
)

const callersHint = "write callers: {groups: [finance]}; for all who sign in, callers: {iss: [ISSUER]}"

func (p *parser) readAccess(n node) error {
	item := &accessItem{name: fmt.Sprintf("access[%d]", len(p.policy.access))}
	p.policy.access = append(p.policy.access, item)
	var doubt error
	readTools := func(n node) error {
		if !n.Has("allow") && !n.Has("deny") {
			return n.Errorf("tools needs allow or deny").WithHint(`write tools: {deny: ["delete_*"]}`)
		}
		return readFields(n, "tools", p.toolFields(&item.tools, &doubt)...)
	}
	err := readFields(n, "an item of access",
		textField("name", &item.name),
		field{"callers", func(n node) error { return n.Pairs("callers", item.readClaim) }},
		p.matchField(&item.match),
		field{"tools", readTools},
	)
	switch {
	case err != nil:
		return err
	case len(item.callers) == 0:
		return n.Errorf("an item of access needs callers").WithHint(callersHint)
	case doubt != nil:
		return problem.BadInput.Errorf("%w, so %s would grant what it is meant to withhold", doubt, item.name)
	}
	return nil
}

func (a *accessItem) readClaim(key, value node) error {
	need := claimNeed{claim: key.Value}
	check := checkClaimValue
	if need.claim == subjectKey {
		check = checkSubject
	}
	err := textsField(need.claim, &need.values, check).read(value)
	a.callers = append(a.callers, need)
	return err
}

func checkClaimValue(value string) error {
	if strings.Contains(value, "*") {
		return problem.BadInput.Errorf("%q would match only itself: only a subject that is a SPIFFE ID may end in /*", value).
			WithHint(callersHint)
	}
	return nil
}

func checkSubject(subject string) error {
	if !strings.HasPrefix(subject, identity.SPIFFEPrefix) {
		return checkClaimValue(subject)
	}
	above, isPattern := strings.CutSuffix(subject, "/*")
	id, err := spiffeid.FromString(above)
	if err != nil || id.Path() == "" && !isPattern {
		return problem.BadInput.Errorf("%q is not the SPIFFE ID of a workload, and does not end in /*", subject)
	}
	return nil
}
