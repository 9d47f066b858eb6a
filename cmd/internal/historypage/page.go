// Package historypage writes a host's history as one HTML page that can be
// filed: it has no script, and loads nothing.
package historypage

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
	"github.com/ardsign/ardsign/verify"
)

var (
	//go:embed page.html
	source string
	//go:embed page.css
	style string
)

// The template escapes markup. "safe" adds what could hide or reorder text.
var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"safe":         text.Safe,
		"diff":         diffOf,
		"origin":       Origin,
		"contributors": Contributors,
		"nothingYet":   NothingYet,
		"caveat":       func() string { return NoProofOfDeployment },
		"has":          slices.Contains[[]string],
		"anchor":       anchor,
		"time":         func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"base64":       base64.StdEncoding.EncodeToString,
		"count":        text.Count[int],
		"lines":        func(data []byte) []string { return strings.Split(strings.TrimSuffix(string(data), "\n"), "\n") },
	}).Parse(source))
})

// anchor names a record on the page. Two logs may each have a leaf of one index.
func anchor(r audit.Leaf) string {
	if r.Log == "" {
		return fmt.Sprintf("leaf-%d", r.Index)
	}
	return fmt.Sprintf("leaf-%d-%.4x", r.Index, sha256.Sum256([]byte(r.Log)))
}

type data struct {
	audit.History
	Made       time.Time
	Style      template.CSS
	StyleHash  string
	Newest     []audit.Release
	Keys       []*keyUse
	Released   int
	Observed   int
	Unverified int
	Alerts     int
}

// A keyUse is the span of records that one key signed.
type keyUse struct {
	audit.Key
	First, Last audit.Leaf
	Local       bool
}

// Render returns the page for a history that was read at a time. It has the table if h has a standing.
func Render(h audit.History, made time.Time) ([]byte, error) {
	hash := sha256.Sum256([]byte(style))
	d := data{History: h, Made: made, Newest: slices.Clone(h.Releases)}
	d.StyleHash = base64.StdEncoding.EncodeToString(hash[:])
	d.Style = template.CSS(style) //nolint:gosec // our own file
	slices.Reverse(d.Newest)
	uses := map[audit.Key]*keyUse{}
	for _, r := range h.Releases {
		d.count(r)
		for _, k := range r.AllKeys() {
			if uses[k] == nil {
				uses[k] = &keyUse{Key: k, First: r.Leaf}
				d.Keys = append(d.Keys, uses[k])
			}
			uses[k].Last = r.Leaf
			if slices.Contains(r.Local, k.Signer) {
				uses[k].Local = true
			}
		}
	}
	var out bytes.Buffer
	err := page().Execute(&out, d)
	return out.Bytes(), err
}

func (d *data) count(r audit.Release) {
	d.Alerts += len(r.Alerts)
	if r.Kind != tlog.Release {
		d.Observed++
		return
	}
	d.Released++
	if r.Status != verify.Verified {
		d.Unverified++
	}
}
