package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

// A buildNeed is a rule's `provenance`. Ref and Workflow are globs. They and
// RepositoryID may be "", which any build meets.
type buildNeed Build

func (c *check) requireProvenance() *Decision {
	need := c.rule.provenance
	if need == nil {
		return nil
	}
	bundles := c.ownBundles()
	if c.Provenance == nil {
		if len(bundles) == 0 {
			return c.deny(ProvenanceMissing,
				"it needs provenance, and the publisher signed for no %s", claims.ProvenanceType)
		}
		return &Decision{CheckProvenance: true}
	}

	why := need.shortfall(c.Provenance, c.claimed.Digest())
	if why == "" {
		// A Build does not say which bundle it came from, so the first to lapse counts.
		for _, a := range bundles {
			c.restOn(attestationNeed{}, a)
		}
		return nil
	}

	outage := slices.ContainsFunc(bundles, func(a verify.Attestation) bool {
		return a.Status == verify.AttestationUnavailable
	})
	if err := c.Provenance.Err; err != nil {
		outage = problem.KindOf(err) == problem.Unavailable
		why += ": " + problem.Describe(err)
	}
	denial := c.deny(ProvenanceMissing, "it needs provenance from %s, and %s", need.Repository, why)
	denial.Outage = outage
	return denial
}

// ownBundles returns the publisher's attestations that could prove a build.
func (c *check) ownBundles() []verify.Attestation {
	var bundles []verify.Attestation
	for _, listed := range c.attestations {
		a := asClaimed(listed)
		if a.Type == claims.ProvenanceType && c.fault(attestationNeed{}, a) == "" {
			bundles = append(bundles, a)
		}
	}
	return bundles
}

// shortfall says why the builds that meet need cover neither the artifact nor
// every package in it, or returns "". A client may install any one of the packages.
func (need *buildNeed) shortfall(p *Provenance, artifact catalog.Digest) string {
	why := "no bundle verified"
	covered := map[catalog.Digest]bool{}
	for _, build := range p.Builds {
		if mismatch := need.mismatch(build); mismatch != "" {
			why = mismatch
			continue
		}
		for _, subject := range build.Subjects {
			covered[subject] = true
		}
	}
	if covered[artifact] {
		return ""
	}
	if len(covered) == 0 || len(p.Packages) == 0 {
		return why
	}
	for i, digest := range p.Packages {
		if digest == "" {
			return fmt.Sprintf("no such build covers the card, whose packages[%d] has no digest", i)
		}
		if !covered[digest] {
			return fmt.Sprintf("no such build covers the card, or its packages[%d] with the digest %s", i, digest)
		}
	}
	return ""
}

// mismatch says how a build differs from what is needed, or returns "". One
// build must meet all of it: a tag in one repository says nothing of another.
func (need *buildNeed) mismatch(b Build) string {
	differs := func(what, got string) string { return fmt.Sprintf("the %s of its build is %q", what, got) }
	switch {
	case origin.URL(b.Issuer) != origin.URL(need.Issuer):
		return differs("issuer", b.Issuer)
	case origin.URL(b.Repository) != origin.URL(need.Repository):
		return differs("repository", b.Repository)
	case need.RepositoryID != "" && b.RepositoryID != need.RepositoryID:
		return differs("repositoryId", b.RepositoryID)
	case need.Ref != "" && (b.Ref == "" || !matchGlob(need.Ref, b.Ref)):
		return differs("ref", b.Ref)
	case need.Workflow != "" && !matchWorkflow(need.Workflow, b):
		return differs("workflow", b.Workflow)
	}
	return ""
}

// matchWorkflow takes a workflow's URL, with or without its "@ref". A workflow
// of the build's own repository also goes by its path, or by its file's name.
func matchWorkflow(pattern string, b Build) bool {
	if b.Workflow == "" {
		return false
	}
	url := b.Workflow
	// A ref is anyone's text, and must not supply the end of a path.
	if !strings.Contains(pattern, "@") {
		url, _, _ = strings.Cut(url, "@")
	}
	if strings.Contains(pattern, "://") {
		return matchGlob(pattern, url)
	}

	inRepository, own := strings.CutPrefix(url, b.Repository+"/")
	if !own {
		return false
	}
	inRepository = strings.TrimPrefix(inRepository, "/") // GitLab writes two slashes
	return matchGlob(pattern, inRepository) || matchGlob(path.Join(".github/workflows", pattern), inRepository)
}
