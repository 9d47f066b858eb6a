package policy

import (
	"path"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

func (p *parser) readRequire(n node, r *rule) error {
	return readFields(n, "require",
		listField("attestations", r.readAttestation),
		textsField("signers", &r.signers, checkSigner),
		field{"covers", r.readCovers},
		booleanField("snapshot", &r.snapshot),
		booleanField("logged", &r.logged),
		durationField("signedWithin", &r.signedWithin),
		field{"endpoints", func(n node) error { return p.readRequiredEndpoints(n, r) }},
		field{"tools", r.readToolsPinned},
		field{"provenance", r.readProvenance},
		field{"cel", r.readCEL},
	)
}

func (r *rule) readCovers(n node) error {
	covers, err := oneOf(n, "covers", string(verify.CoversEntry), string(verify.CoversRelease))
	r.release = covers == string(verify.CoversRelease)
	return err
}

func (r *rule) readToolsPinned(n node) error {
	if n.Value != "pinned" {
		return n.Errorf("tools under require must be pinned").
			WithHint("to allow or deny tools by name, put tools beside require")
	}
	r.toolsPinned = true
	return nil
}

func (r *rule) readCEL(n node) error {
	source, err := n.Text("cel")
	if err != nil {
		return err
	}
	r.cel, err = compile(source)
	if err != nil {
		return n.Errorf("cel: %w", err)
	}
	return nil
}

func (r *rule) readAttestation(n node) error {
	var need attestationNeed
	err := readFields(n, "an attestation",
		textField("type", &need.typ),
		textsField("issuers", &need.issuers, checkIssuer),
		digestsField("digests", &need.digests),
		digestsField("onlyDigests", &need.digests), // its name in stored policies
		durationField("signedWithin", &need.signedWithin),
	)
	if err != nil {
		return err
	}
	if need.typ == "" {
		return n.Errorf("an attestation needs a type").WithHint("write - type: SOC2-Type2")
	}
	if n.Has("digests") && n.Has("onlyDigests") {
		return n.Errorf("an attestation takes digests or onlyDigests, but not both").
			WithHint("they mean the same, so keep digests")
	}
	r.attestations = append(r.attestations, need)
	return nil
}

func digestsField(key string, into *[]catalog.Digest) field {
	read := func(item node) error {
		digest, err := catalog.ParseDigest(item.Value)
		if err != nil {
			return item.Errorf("%w", err).WithHint("write sha256: and what sha256sum prints for the report")
		}
		*into = append(*into, digest)
		return nil
	}
	return field{key, func(n node) error { return eachText(n, key, read) }}
}

func (r *rule) readProvenance(n node) error {
	need := &buildNeed{}
	err := readFields(n, "provenance",
		checkedField("issuer", &need.Issuer, checkURL),
		checkedField("repository", &need.Repository, checkURL),
		textField("repositoryId", &need.RepositoryID),
		checkedField("ref", &need.Ref, checkGlob),
		checkedField("workflow", &need.Workflow, checkGlob),
	)
	if err != nil {
		return err
	}
	// Anyone can get a certificate for a repository of their own, and any
	// issuer can put any repository into one.
	if need.Issuer == "" || need.Repository == "" {
		return n.Errorf("provenance needs an issuer and a repository").
			WithHint("write issuer: https://token.actions.githubusercontent.com and repository: https://github.com/OWNER/NAME")
	}
	need.Repository = strings.TrimSuffix(need.Repository, "/")
	r.provenance = need
	return nil
}

func checkSigner(s string) error {
	if !identity.IsSignerPattern(s) {
		return problem.BadInput.Errorf("%q is not a signer", s).
			WithHint("write did:web:acme.example, spiffe://acme.example/ci/release or spiffe://acme.example/ci/*")
	}
	return nil
}

func checkIssuer(s string) error {
	if s != reviewedWord && s != publisherWord && !identity.IsSignerPattern(s) {
		return problem.BadInput.Errorf("%q is not an issuer", s).
			WithHint("write %s, %s, did:web:assessor.example or a SPIFFE ID", reviewedWord, publisherWord)
	}
	return nil
}

func checkURL(s string) error {
	if _, err := origin.Parse(s); err != nil || strings.Contains(s, "*") {
		return problem.BadInput.Errorf("%q is not one URL", s).WithHint("write it in full, with https:// and no wildcard")
	}
	return nil
}

const globForms = `* is any text, ? one character and [a-z] one of a set; put \ before a sign to mean itself`

func checkGlob(s string) error {
	if _, err := path.Match(s, ""); err != nil {
		return problem.BadInput.Errorf("%q is not a pattern", s).WithHint("%s", globForms)
	}
	return nil
}
