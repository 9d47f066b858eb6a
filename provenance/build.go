package provenance

import (
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/policy"
)

const githubIssuer = "https://token.actions.githubusercontent.com"

// githubWorkflow splits a workflow's URL into its repository and its ref.
var githubWorkflow = lazy.Regexp(`^(https://github\.com/[^/@]+/[^/@]+)/\.github/workflows/[^@]+@([^@]+)$`)

// buildOf reads what Fulcio copied into a certificate from the CI system's
// token. A person's certificate has only an issuer, and so meets no rule on a
// repository.
func buildOf(c *certificate.Summary) policy.Build {
	build := policy.Build{
		Issuer:       c.Issuer,
		Repository:   c.SourceRepositoryURI,
		RepositoryID: c.SourceRepositoryIdentifier,
		Ref:          c.SourceRepositoryRef,
		// This is the workflow that signed, which may be a reusable one from another repository.
		Workflow: c.BuildSignerURI,
	}
	if build.Repository != "" || c.Issuer != githubIssuer {
		return build
	}

	// Older certificates for GitHub have other extensions, or only a name. The
	// name comes last: it is the signing workflow's, and any repository can call
	// a reusable one.
	build.Workflow = c.SubjectAlternativeName
	if c.GithubWorkflowRepository != "" {
		build.Repository = "https://github.com/" + c.GithubWorkflowRepository
		build.Ref = c.GithubWorkflowRef
		return build
	}
	if parts := githubWorkflow().FindStringSubmatch(c.SubjectAlternativeName); parts != nil {
		build.Repository, build.Ref = parts[1], parts[2]
	}
	return build
}
