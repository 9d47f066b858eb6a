package lock

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// Each version of the file is a subset of the next, so one reader serves all. Version 1
// has no "publishers" and no "tools", and version 2 no "logs" and no "servers".
const (
	versionWithoutLogs = 2
	fileVersion        = 3
)

const restoreLock = "restore the lock file from version control"

// Parse reads a lock file.
func Parse(data []byte) (*Lock, error) {
	if int64(len(data)) > limit.Lock.Max {
		return nil, limit.Lock.Exceeded()
	}
	doc, err := jsondoc.Parse(data)
	if err != nil {
		return nil, err
	}
	sections := maps.Collect(doc.Root.Members())
	version := sections["version"]
	isVersion := func(n int64) bool { return jsondoc.Equal(version, jsondoc.Int(n)) }
	if !isVersion(1) && !isVersion(versionWithoutLogs) && !isVersion(fileVersion) {
		found := text.Shorten(cmp.Or(string(version), "missing"), 40)
		return nil, problem.BadInput.
			Errorf("/version: is %s, but this release reads lock files of version 1 to %d", found, fileVersion).
			WithHint("ardsign pin writes a lock file")
	}
	delete(sections, "version")

	r := reader{
		isVersion1: isVersion(1),
		entries:    map[string][]*Approval{},
		publishers: map[string]*publisherPin{},
		tools:      map[string][]*toolPin{},
		servers:    map[serverKey]*serverPin{},
	}
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		if err := r.readSection(name, sections[name]); err != nil {
			return nil, err
		}
	}
	l := r.lock()
	l.digest = catalog.Sum(data)
	l.crlf = strings.HasPrefix(string(doc.Root), "{\r\n")
	return l, nil
}

// A reader collects the records of a lock file. The copies that it keeps
// are slices of the file's text, so a lock takes about as much memory as its file.
type reader struct {
	isVersion1 bool
	hasQuery   bool
	entries    map[string][]*Approval
	publishers map[string]*publisherPin
	tools      map[string][]*toolPin
	servers    map[serverKey]*serverPin
}

func (r *reader) readSection(name string, section jsondoc.Value) error {
	readers := map[string]func(jsondoc.Value) error{
		"entries":    r.readApproval,
		"publishers": r.readPublisher,
		"servers":    r.readServer,
		"tools":      r.readTools,
	}
	read := readers[name]
	if read == nil {
		return problem.BadInput.Errorf("not a lock file: unknown member %q", text.Shorten(name, 40)).WithHint(restoreLock)
	}
	if !section.IsArray() && section != "null" {
		return problem.BadInput.Errorf("not a lock file: /%s is %s", name, section.Kind()).WithHint(restoreLock)
	}
	i := 0
	for record := range section.Elements() {
		if err := read(record); err != nil {
			return problem.BadInput.Errorf("/%s/%d: %w", name, i, err).WithHint(restoreLock)
		}
		i++
	}
	return nil
}

func readRecord(record jsondoc.Value, into any) error {
	return json.Unmarshal([]byte(record), into, json.RejectUnknownMembers(true))
}

func (r *reader) readApproval(record jsondoc.Value) error {
	a := &Approval{}
	if err := readRecord(record.Without("entryCopy", "artifactCopy"), a); err != nil {
		return err
	}
	a.EntryCopy = record.Get("entryCopy")
	a.ArtifactCopy = record.Get("artifactCopy")
	// Version 1 did not say why a copy was absent.
	if r.isVersion1 && a.Artifact != "" && a.ArtifactCopy == jsondoc.Absent && !a.isInline() {
		a.DigestOnly = true
	}

	if a.Identifier == "" || !a.isSigned() && a.Entry == "" || len(a.Keys) > 0 && a.Entry != "" {
		return errors.New(`must have an identifier, and be "signed" or have either "keys" or "entry"`)
	}
	for i, source := range a.Sources {
		a.Sources[i] = origin.WithoutQuery(source)
		r.hasQuery = r.hasQuery || a.Sources[i] != source
	}
	if err := a.checkCopies(); err != nil {
		return errors.New(a.Identifier + ": " + err.Error())
	}
	r.entries[a.Identifier] = append(r.entries[a.Identifier], a)
	return nil
}

// checkCopies refuses a record that shows a reviewer one thing and approves
// another, as far as that can be told without the artifact.
func (a *Approval) checkCopies() error {
	if a.Entry == "" {
		if a.EntryCopy != jsondoc.Absent || a.Artifact != "" || a.ArtifactCopy != jsondoc.Absent {
			return errors.New(`it has a copy or an artifact, but no "entry" digest to hold it`)
		}
		return nil
	}
	if a.EntryCopy == jsondoc.Absent {
		return errors.New(`"entryCopy" is missing`)
	}
	canonical, err := a.EntryCopy.Canonical()
	if err != nil || catalog.Sum(canonical) != a.Entry {
		return errors.New(`"entryCopy" does not match the "entry" digest`)
	}
	copied := func(name string) string { return a.EntryCopy.Get(name).Text() }
	if copied("identifier") != a.Identifier || copied("type") != a.Type || copied("version") != a.Version {
		return errors.New(`the identifier, type and version are not those of "entryCopy"`)
	}
	if a.ArtifactCopy != jsondoc.Absent && (a.Artifact == "" || a.isInline()) {
		return errors.New(`"artifactCopy" is not the copy of any approved artifact`)
	}
	return nil
}

func (r *reader) readPublisher(record jsondoc.Value) error {
	pin := &publisherPin{}
	if err := readRecord(record, pin); err != nil {
		return err
	}
	// A record under another spelling would look like a pin, and hold nobody.
	if pin.Publisher == "" || pin.Publisher != identity.Owner("urn:air:"+pin.Publisher) {
		return errors.New(`"publisher" must be a domain, in lower case and without "www."`)
	}
	if r.publishers[pin.Publisher] != nil {
		return errors.New(pin.Publisher + " is listed twice")
	}
	pin.Keys, pin.Logs = union(pin.Keys), union(pin.Logs)
	r.publishers[pin.Publisher] = pin
	return nil
}

func (r *reader) readTools(record jsondoc.Value) error {
	pin := &toolPin{}
	if err := readRecord(record.Without("list"), pin); err != nil {
		return err
	}
	pin.List = record.Get("list")
	if pin.Identifier == "" || !pin.List.IsObject() {
		return errors.New(`must have an identifier and a "list"`)
	}
	r.tools[pin.Identifier] = append(r.tools[pin.Identifier], pin)
	return nil
}

func (r *reader) lock() *Lock {
	l := &Lock{entries: map[string]*approvalSet{}, publishers: r.publishers, tools: r.tools, servers: r.servers}
	l.hasQuery = r.hasQuery
	for identifier, list := range r.entries {
		set := newApprovalSet(list)
		l.entries[identifier] = set
		publisher := identity.Owner(identifier)
		if publisher == "" {
			continue
		}
		if l.publishers[publisher] == nil {
			l.publishers[publisher] = &publisherPin{Publisher: publisher, implied: true}
		}
		if pin := l.publishers[publisher]; pin.implied {
			pin.Keys = union(pin.Keys, set.keys)
		}
	}
	for _, pins := range l.tools {
		sortToolPins(pins)
	}
	l.sources = indexSources(l.entries)
	return l
}
