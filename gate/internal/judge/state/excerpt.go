package state

import (
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// Excerpt returns, in the form of a state's file, the keys and marks of some sites, and the marks at some URLs.
func (st *State) Excerpt(sites, urls map[string]bool) ([]byte, error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	all, excerpt := st.contents(), file{Version: fileVersion}
	for _, s := range all.Sites {
		if sites[s.Name] {
			// Without MetAt, the site is not dropped as unused when the excerpt is read years later.
			excerpt.Sites = append(excerpt.Sites, &site{Name: s.Name, Signers: s.Signers})
		}
	}
	for _, m := range all.Snapshots {
		if sites[origin.Site(m.Publisher)] || urls[m.URL] {
			excerpt.Snapshots = append(excerpt.Snapshots, m)
		}
	}
	return jsondoc.Pretty(excerpt)
}

// LoadExcerpt makes an excerpt all that st knows. It is for a State that has no file.
func (st *State) LoadExcerpt(excerpt []byte) error {
	f, err := parse(excerpt)
	if err != nil {
		return err
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.replace(f)
	return nil
}
