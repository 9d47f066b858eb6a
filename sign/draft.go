package sign

import (
	"context"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/payload"
)

// defaultSchema tells an ARD registry how to verify the singular trust manifest.
const defaultSchema jsondoc.Value = `{"identifier":"` + schemaName + `","version":"1"}`

// schemaName is a name, and is never fetched.
const schemaName = "https://github.com/ardsign/ardsign/profiles/ard-jws"

// A draft is one entry on its way to being signed.
type draft struct {
	*run
	notes
	entry *catalog.Entry
	json  jsondoc.Value
	// manifests are the entry's trust manifests as they were read, and own are
	// those among them that the signer replaces.
	manifests, own []claims.TrustManifest
	digest         catalog.Digest // "" if unpinned
	binding        catalog.Digest // of the whole entry
	release        jsondoc.Value  // a subject, less its url

	// plural and singular are what the entry will hold. plural[at] is to be
	// signed unless at is -1, and singular if signsARD.
	plural   []jsondoc.Value
	singular jsondoc.Value
	at       int
	signsARD bool
}

// prepare does all but sign.
func (d *draft) prepare(ctx context.Context) error {
	d.manifests = claims.Of(d.json)
	d.at = -1
	if err := card.CheckVersion(d.entry.Version()); err != nil {
		return err
	}
	if err := d.pinArtifact(ctx); err != nil {
		return err
	}
	whole, err := payload.Entry(d.json)
	if err != nil {
		return err
	}
	d.binding = catalog.Sum(whole)
	d.release = d.nameRelease(jsondoc.Absent)

	d.sortOut()
	stated, err := d.gather()
	if err != nil {
		return err
	}
	stated, err = d.pinAttestations(ctx, stated)
	if err != nil {
		return err
	}
	if err := d.checkOutdated(stated); err != nil {
		return err
	}

	if err := d.placeSingular(stated); err != nil {
		return err
	}
	d.placePlural(stated)
	count := len(d.plural)
	if d.singular != "" {
		count++
	}
	if count > limit.TrustManifests.Max {
		return fmt.Errorf("it would be %w", limit.TrustManifests.Exceeded())
	}
	return nil
}

func (d *draft) signsAICatalog() bool { return d.writes(catalog.AICatalog) && d.digest != "" }

// placeSingular decides what becomes of "trustManifest", which has room for one party.
func (d *draft) placeSingular(stated jsondoc.Value) error {
	var t claims.TrustManifest
	if n := len(d.manifests); n > 0 && d.manifests[n-1].Format == catalog.ARD {
		t = d.manifests[n-1]
	}
	d.singular = t.JSON
	free := d.singular == "" || d.isOwn(t)
	switch {
	case !d.writes(catalog.ARD) && !d.signsAICatalog():
		return problem.BadInput.Errorf("it has no digest, and the ai-catalog format needs one").
			WithHint("add ard to %s", option.Formats)
	case !d.writes(catalog.ARD):
		if free && isSigned(t) {
			d.singular = ""
			d.notef("removed its ard signature, since that format was left out")
		}
		return nil
	case !free && d.signsAICatalog():
		d.warnf("its trustManifest names %s and stays, so the entry has no ard signature by %s; remove it to get one",
			t.Party, d.signer.id)
		return nil
	case !free && isSigned(t):
		return problem.Refused.Errorf("it can be signed only in its trustManifest, which holds the signature of %s",
			t.Party).WithHint("remove that trustManifest, or pin the artifact and sign in ai-catalog")
	case !free:
		d.warnf("moved the trustManifest of %s into trustManifests, to make room for the signature", t.Party)
		d.manifests[len(d.manifests)-1] = claims.Read(catalog.AICatalog, t.JSON.SetText("contributor", t.Party))
		d.singular = ""
	}
	d.singular = d.compose(catalog.ARD, d.singular, stated)
	d.signsARD = true
	return nil
}

// placePlural puts the signer's one element of "trustManifests" where its first stood.
func (d *draft) placePlural(stated jsondoc.Value) {
	place := func(base jsondoc.Value) {
		if d.at < 0 && d.signsAICatalog() {
			d.at = len(d.plural)
			d.plural = append(d.plural, d.compose(catalog.AICatalog, base, stated))
		}
	}
	for _, t := range d.manifests {
		if t.Format == catalog.ARD {
			continue
		}
		if !d.isOwn(t) {
			d.plural = append(d.plural, t.JSON)
			continue
		}
		place(t.JSON)
		if isSigned(t) && d.at < 0 {
			d.notef("removed its ai-catalog signature, since it is now signed in ard only")
		}
	}
	place(jsondoc.Absent)
}

// compose returns the signer's trust manifest, made by editing base. Its old
// signature is still in it, for [signer.seal] to keep or replace.
func (d *draft) compose(f catalog.Format, base, stated jsondoc.Value) jsondoc.Value {
	v := base.Filter(func(name string) bool {
		isSchema := name == "trustSchema" && f == catalog.ARD
		return slices.Contains(envelope, name) || name == "extensions" || isSchema || stated.Get(name) != ""
	})
	if f == catalog.AICatalog {
		v = v.SetText("contributor", d.signer.id)
	} else {
		v = v.SetText("identity", d.signer.id)
		v = v.SetText("identityType", d.signer.profile.IdentityType())
		if stated.Get("trustSchema") == "" {
			v = put(v, "trustSchema", defaultSchema)
		}
	}
	v = put(v, "subject", d.subject(f, base.Get("subject")))
	for name, claim := range stated.Members() {
		if name != "extensions" {
			v = put(v, name, claim)
		}
	}
	return put(v, "extensions", d.extensions(base.Get("extensions"), stated.Get("extensions")))
}

// extensions returns those that are stated, in the order of old, and the entry's binding.
func (d *draft) extensions(old, stated jsondoc.Value) jsondoc.Value {
	extensions := old.Filter(func(name string) bool { return name == claims.EntryExtension || stated.Get(name) != "" })
	for name, claim := range stated.Members() {
		extensions = put(extensions, name, claim)
	}
	binding := jsondoc.Absent
	if !d.ReleaseOnly {
		binding = binding.SetText("digest", string(d.binding))
	}
	return put(extensions, claims.EntryExtension, binding).OrAbsent()
}

// subject names the release. Without a digest only the URL says what is meant.
func (d *draft) subject(f catalog.Format, old jsondoc.Value) jsondoc.Value {
	var url string
	if f == catalog.ARD && (!d.ReleaseOnly || d.digest == "") {
		url = d.entry.URL()
	}
	if old == "" {
		return d.release.SetText("url", url)
	}
	return d.nameRelease(old).SetText("url", url)
}

func (d *draft) nameRelease(subject jsondoc.Value) jsondoc.Value {
	return subject.
		SetText("identifier", d.entry.Identifier()).
		SetText("type", d.entry.Type()).
		SetText("version", d.entry.Version()).
		SetText("digest", string(d.digest))
}

// seal signs, and returns the entry.
func (d *draft) seal() (jsondoc.Value, error) {
	if d.at >= 0 {
		before := d.plural[d.at]
		signed, err := d.signer.seal(catalog.AICatalog, before, payload.Object)
		if err != nil {
			return "", err
		}
		d.plural[d.at] = signed

		// Anyone who can edit the file can put claims under a contributor's name.
		if d.Contributor && signed != before {
			d.notef("signed %s, with %s", describeRelease(d.release), listClaims(claims.Read(catalog.AICatalog, before)))
		}
	}
	if d.signsARD {
		signed, err := d.signer.seal(catalog.ARD, d.singular, payload.ARD)
		if err != nil {
			return "", err
		}
		d.singular = signed
	}
	return putList(d.json.Set("trustManifest", d.singular), "trustManifests", d.plural), nil
}

func (d *draft) isOwn(t claims.TrustManifest) bool {
	isSame := func(own claims.TrustManifest) bool { return own.Format == t.Format && own.JSON == t.JSON }
	return slices.ContainsFunc(d.own, isSame)
}
