package historypage

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/statement"
	"github.com/ardsign/ardsign/tlog/audit"
)

const (
	// maxValue is how many characters of one value are shown.
	maxValue = 4000
	// maxWhole is the length up to which a value, such as a URL or a version, is marked as a whole.
	maxWhole = 60
	// maxComparisons bounds the work of marking the words of one member.
	maxComparisons = 1 << 19
)

// A span is a run of text that is safe to show, line breaks aside.
type span struct {
	Text    string
	Changed bool
}

// A row is what is shown of a member, before and after.
type row struct {
	Path     string
	Old, New []span
}

// A group is some of the members of one change.
type group struct {
	Title string
	Rows  []row
}

const digestPattern = `\b(sha(?:256|384|512):[0-9a-f]{12})[0-9a-f]{52,116}\b`

var (
	digest     = lazy.Regexp(digestPattern)
	onlyDigest = lazy.Regexp(`^"` + digestPattern + `"$`)
	// blob matches a whole string that is a data: URI in base64, or a JWS.
	blob = lazy.Regexp(`"(data:[\w/+.;=-]{0,100};base64,[\w/+=]{64,}|eyJ[\w-]+\.[\w-]*\.[\w-]{43,})"`)
	// word matches a run of letters and digits or any one other character, with the blanks after it.
	word = lazy.Regexp(`(?s)([\pL\pN]+|.) *`)
)

// diffOf groups the members of a change, so that what a person can judge comes first.
func diffOf(c audit.Change) []group {
	var own, trust, digests []row
	// Most publishers sign in two formats, and so make each change of their claims twice.
	inPlural := map[[3]string]bool{}
	for _, m := range c.Members {
		if rest, found := strings.CutPrefix(m.Path, "/trustManifests/"); found {
			_, member, _ := strings.Cut(rest, "/")
			inPlural[[3]string{member, string(m.Old), string(m.New)}] = true
		}
	}
	for _, m := range c.Members {
		member, isSingular := strings.CutPrefix(m.Path, "/trustManifest/")
		switch {
		case isSingular && inPlural[[3]string{member, string(m.Old), string(m.New)}]:
		case onlyDigest().Match(m.Old) && onlyDigest().Match(m.New):
			digests = append(digests, rowOf(m))
		case strings.HasPrefix(m.Path, "/trustManifest"):
			trust = append(trust, rowOf(m))
		default:
			own = append(own, rowOf(m))
		}
	}
	var artifact []row
	for _, m := range c.Artifact {
		artifact = append(artifact, rowOf(m))
	}
	groups := []group{
		{"", own}, {"In the pinned artifact", artifact}, {"In its trust manifests", trust}, {"Digests", digests},
	}
	return slices.DeleteFunc(groups, func(g group) bool { return len(g.Rows) == 0 })
}

func rowOf(m audit.Member) row {
	c := jsondoc.Change{Old: readable(m.Old), New: readable(m.New)}
	if c.Old == c.New {
		c.Old, c.New = jsondoc.Value(m.Old), jsondoc.Value(m.New) // the change lies in what was left out
	}
	r := row{Path: digest().ReplaceAllString(m.Path, "$1…")}
	r.Old, r.New = mark(c.Excerpts(maxValue))
	return r
}

// readable indents a value, and shortens what no person reads. The result is no longer JSON.
func readable(value []byte) jsondoc.Value {
	if len(value) == 0 {
		return ""
	}
	shown := blob().ReplaceAllStringFunc(string(value), func(quoted string) string {
		return string(jsondoc.String(describeBlob(strings.Trim(quoted, `"`))))
	})
	shown = digest().ReplaceAllString(shown, "$1…")
	// Indenting multiplies the size of a value that is nested deep.
	if len(shown) > maxValue {
		return jsondoc.Value(shown)
	}
	return jsondoc.Value(strings.TrimSuffix(string(jsondoc.Value(shown).Indent()), "\n"))
}

func describeBlob(s string) string {
	if st := statement.Attached(s); st != nil && st.Signature.Err == nil {
		return fmt.Sprintf("[%s statement in the name of %s, about %s, valid until %s]",
			st.Type, st.Issuer, st.Subject, text.Time(st.ValidUntil))
	}
	kind, _, isURI := strings.Cut(s, ",")
	if !isURI {
		kind = "JWS"
	}
	return fmt.Sprintf("[%s, %d characters, hash %.4x]", kind, len(s), sha256.Sum256([]byte(s)))
}

// mark splits two texts into what they share and what they do not, word by word.
func mark(old, edited string) (before, after []span) {
	a, b := word().FindAllString(old, -1), word().FindAllString(edited, -1)
	keptA, keptB := make([]bool, len(a)), make([]bool, len(b))
	if max(len(old), len(edited)) > maxWhole {
		keptA, keptB = shared(a, b)
	}
	return spans(a, keptA), spans(b, keptB)
}

// shared finds a longest common subsequence. If that is too much work, it finds only the common start and end.
func shared(a, b []string) (inA, inB []bool) {
	inA, inB = make([]bool, len(a)), make([]bool, len(b))
	start, endA, endB := 0, len(a), len(b)
	for ; start < min(endA, endB) && a[start] == b[start]; start++ {
		inA[start], inB[start] = true, true
	}
	for ; start < min(endA, endB) && a[endA-1] == b[endB-1]; endA, endB = endA-1, endB-1 {
		inA[endA-1], inB[endB-1] = true, true
	}
	a, b = a[start:endA], b[start:endB]
	if len(a)*len(b) > maxComparisons {
		return inA, inB
	}

	// longest[i][j] is the length of the longest for a[i:] and b[j:].
	longest := make([][]uint16, len(a)+1)
	longest[len(a)] = make([]uint16, len(b)+1)
	for i := len(a) - 1; i >= 0; i-- {
		longest[i] = make([]uint16, len(b)+1)
		for j := len(b) - 1; j >= 0; j-- {
			longest[i][j] = max(longest[i+1][j], longest[i][j+1])
			if a[i] == b[j] {
				longest[i][j] = longest[i+1][j+1] + 1
			}
		}
	}
	for i, j := 0, 0; i < len(a) && j < len(b); {
		switch {
		case a[i] == b[j]:
			inA[start+i], inB[start+j] = true, true
			i, j = i+1, j+1
		case longest[i+1][j] >= longest[i][j+1]:
			i++
		default:
			j++
		}
	}
	return inA, inB
}

// spans joins each run of words that are all kept, or all changed.
func spans(words []string, kept []bool) (list []span) {
	start := 0
	for i := range words {
		if i+1 < len(words) && kept[i+1] == kept[i] {
			continue
		}
		lines := strings.Split(strings.Join(words[start:i+1], ""), "\n")
		for n, line := range lines {
			lines[n] = text.Safe(line)
		}
		list = append(list, span{strings.Join(lines, "\n"), !kept[i]})
		start = i + 1
	}
	return list
}
