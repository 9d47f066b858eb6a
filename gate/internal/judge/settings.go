package judge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/policy"
)

// Settings are entries whose artifacts configure their reader, as a policy and a lock do. They count
// only together, and each only as its newest release. While any of them fails, no new one is allowed,
// and those that were allowed before stand in for the grace, as they would in an outage.

// Settings holds, by identifier, the function that refuses an artifact which its reader cannot use.
type Settings map[string]func(artifact []byte) error

func (s Settings) identifiers() []string { return slices.Sorted(maps.Keys(s)) }

// parseSetting notes whether the artifact of a setting can be used.
func (t *task) parseSetting() {
	if parse := t.gathering.Settings[t.Identifier]; parse != nil && t.isKept {
		t.parseErr = parse(cmp.Or(t.Artifact, new(policy.Artifact)).Content)
	}
}

func newestOf(entries []*Entry) *Entry {
	return slices.MaxFunc(entries, func(a, b *Entry) int { return a.order().Compare(b.order()) })
}

// settingCheck passes for the newest release of a setting, if all settings can be used. Any other entry passes.
func (d *decider) settingCheck(rec *record, e *Entry) check {
	if d.Settings[e.Identifier] == nil {
		return passed
	}
	if newest := newestOf(rec.byIdentifier[e.Identifier]); newest != e {
		return notPublished("version %s has replaced it", newest.Version)
	}
	return d.settingsCheck(rec, e.Identifier)
}

// settingsCheck passes if the latest evidence has a usable release of one setting, and of each other.
func (d *decider) settingsCheck(rec *record, identifier string) check {
	// All are checked at the first call, before any verdict has changed what rec keeps.
	if d.settings == nil {
		d.settings = map[string]check{}
		for setting := range d.Settings {
			d.settings[setting] = d.newestCheck(rec, setting)
		}
	}
	all := d.settings[identifier]
	for _, other := range d.Settings.identifiers() {
		if c := d.settings[other]; all.result == pass && c.result != pass {
			c.denial = new(c.asDenial())
			c.denial.Message = fmt.Sprintf("it counts only with %s, which cannot be used: %s", other, c.denial.Message)
			all = c
		}
	}
	return all
}

// newestCheck checks the newest release that the latest evidence has of one setting.
func (d *decider) newestCheck(rec *record, identifier string) check {
	listed := rec.byIdentifier[identifier]
	if len(listed) == 0 {
		if complete := d.completeness(rec.Evidence); complete.result != pass {
			return complete
		}
		return notPublished("%s does not list it", rec.Name)
	}
	newest := newestOf(listed)
	for _, a := range rec.earlier[identifier] {
		if hiding := d.hiding(a.found, rec.Evidence); hiding != nil && a.found.order().After(newest.order()) {
			return *hiding
		}
	}
	r := d.ruleOn(rec, newest)
	isRival := func(e *Entry) bool { return !newest.order().After(e.order()) && e.release() != newest.release() }
	var message string
	switch {
	case r.outcome().result != pass:
		return *r.whyRefused()
	case slices.ContainsFunc(listed, isRival):
		message = "it is listed twice, and neither version is the newer"
	case newest.parseErr != nil:
		message = "its artifact does not parse: " + problem.Describe(newest.parseErr)
	default:
		return passed
	}
	return check{denial: new(denial(policy.NotVerified, message, false))}
}

// hasNewestSnapshot reports whether the source has served a snapshot that is trusted, and is the newest one known.
func (ev *Evidence) hasNewestSnapshot() bool {
	return slices.ContainsFunc(ev.Roots, func(root *Document) bool { return root.isRecorded })
}

// doubtOfSetting is [decider.doubt] for a setting that its publisher has not dropped.
// A release that fails contradicts no earlier one.
func (d *decider) doubtOfSetting(rec *record, identifier string) *check {
	doubt := d.settingsCheck(rec, identifier)
	if doubt.result == pass {
		return nil
	}
	doubt.result = unknown
	return &doubt
}
