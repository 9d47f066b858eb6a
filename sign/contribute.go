package sign

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// chooseContributions decides which entries of other publishers a contributor signs.
func (r *run) chooseContributions(others []*catalog.Entry) ([]*catalog.Entry, error) {
	if len(others) == 0 {
		return nil, problem.Refused.Errorf("there is no entry of another publisher for %s to contribute to", r.signer.id).
			WithHint("a publisher signs without %s; an assessor names itself with %s",
				option.Contributor, option.DID)
	}
	for _, id := range r.Entries {
		if !slices.ContainsFunc(others, func(e *catalog.Entry) bool { return e.Identifier() == id }) {
			return nil, noSuchEntry(id, others)
		}
	}
	if len(r.Entries) > 0 {
		isUnnamed := func(e *catalog.Entry) bool { return !slices.Contains(r.Entries, e.Identifier()) }
		return slices.DeleteFunc(others, isUnnamed), nil
	}
	var holders []*catalog.Entry
	for _, e := range others {
		own := r.contributionsTo(e)
		if len(own) > 0 {
			holders = append(holders, e)
		}
		if slices.ContainsFunc(own, isUnsigned) {
			r.leavesOld = true
		}
	}
	if len(holders) == 0 {
		return others, nil
	}
	return slices.DeleteFunc(holders, r.leaveBehind), nil
}

func (r *run) contributionsTo(e *catalog.Entry) []claims.TrustManifest {
	return slices.DeleteFunc(claims.OfEntry(e), func(t claims.TrustManifest) bool {
		return t.Format != catalog.AICatalog || t.Party != r.signer.id
	})
}

// leaves reports whether t stays as it is: a run that has new claims to sign
// does not also carry old ones over to a release that nobody named.
func (r *run) leaves(t claims.TrustManifest, e *catalog.Entry) bool {
	return r.leavesOld && isSigned(t) && !isAbout(t, jsondoc.Of(e))
}

// leaveBehind warns of what the run leaves in e, and reports whether that is all it has there.
func (r *run) leaveBehind(e *catalog.Entry) bool {
	var left notes
	own := r.contributionsTo(e)
	for _, t := range own {
		if r.leaves(t, e) {
			left.warnf("left behind your trust manifest for %s; to renew it for %s, name the entry with %s",
				describeRelease(t.Subject), describeRelease(jsondoc.Of(e)), option.Entries)
		}
	}
	r.addAbout(e, left)
	return len(left) == len(own)
}

// sortOutContributions is [draft.sortOut] for a contributor.
func (d *draft) sortOutContributions() {
	for _, t := range d.contributionsTo(d.entry) {
		if d.leaves(t, d.entry) {
			continue
		}
		d.own = append(d.own, t)
		if t.Subject == "" || isAbout(t, d.json) {
			continue
		}
		was := describeRelease(t.Subject)
		id, typ := t.Subject.Get("identifier").Text(), t.Subject.Get("type").Text()
		if id != d.entry.Identifier() || typ != d.entry.Type() {
			was += fmt.Sprintf(" of %q, of type %q", id, typ)
		}
		d.warnf("carried your claims about %s over to %s", was, describeRelease(d.release))
	}
}

// describeRelease names the release of a subject or an entry.
func describeRelease(v jsondoc.Value) string {
	version := cmp.Or(v.Get("version").Text(), "none")
	digest := cmp.Or(v.Get("digest").Text(), "no digest")
	return fmt.Sprintf("version %s (%s)", version, digest)
}
