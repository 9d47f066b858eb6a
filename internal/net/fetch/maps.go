package fetch

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/ardsign/ardsign/internal/format/origin"
)

// localProto marks a response that is a file. No server can send it.
const localProto = "file"

// mediaTypes are those that any check tells apart. The system's table takes
// longer to load than a small manifest takes to verify.
var mediaTypes = map[string]string{".json": "application/json", ".html": "text/html"}

// A Map answers one URL from a file, or all below a prefix from a folder.
type Map struct {
	url    string
	path   string
	folder bool
	// Partial leaves to the network what the folder lacks.
	Partial bool
}

// NewMap maps a URL to a file or folder, which must exist.
func NewMap(rawURL, path string) (Map, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Scheme != "https" || u.Host == "" {
		return Map{}, fmt.Errorf("%q is not an https URL", rawURL)
	}
	info, err := os.Stat(path)
	if err != nil {
		return Map{}, err
	}
	if info.IsDir() {
		return Map{url: origin.Of(u).String() + strings.TrimSuffix(u.Path, "/") + "/", path: path, folder: true}, nil
	}
	return Map{url: withoutQuery(u) + "?" + u.RawQuery, path: path}, nil
}

func withoutQuery(u *url.URL) string {
	return origin.Of(u).String() + "/" + strings.TrimPrefix(u.Path, "/")
}

// serveMapped answers req from the longest map that holds it, or returns nil.
func serveMapped(maps []Map, req *http.Request) (*http.Response, error) {
	if len(maps) == 0 {
		return nil, nil
	}
	var best Map
	name := withoutQuery(req.URL)
	for _, m := range maps {
		holds := m.url == name+"?"+req.URL.RawQuery
		if m.folder {
			holds = strings.HasPrefix(name, m.url) && (!m.Partial || req.URL.RawQuery == "")
		}
		if holds && len(m.url) > len(best.url) {
			best = m
		}
	}
	if best.url == "" {
		return nil, nil
	}
	resp := &http.Response{
		StatusCode: http.StatusOK, Proto: localProto, Header: http.Header{}, ContentLength: -1, Request: req,
	}
	f, err := best.open(strings.TrimPrefix(name, best.url))
	missing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	switch {
	case missing && best.Partial:
		return nil, nil
	case missing:
		resp.StatusCode, resp.Body = http.StatusNotFound, http.NoBody
	case err != nil:
		return nil, err
	default:
		resp.Body = f
		resp.Header.Set("Content-Type", mediaTypes[path.Ext(f.Name())])
	}
	return resp, nil
}

// open opens a file of the map. Neither dots nor links lead out of a folder.
func (m Map) open(name string) (*os.File, error) {
	if !m.folder {
		return os.Open(m.path)
	}
	root, err := os.OpenRoot(m.path)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	name = "./" + name
	if info, err := root.Stat(name); err == nil && info.IsDir() {
		name += "/index.html"
	}
	return root.Open(name)
}
