package publish

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/publish/skill"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/paths"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
)

// An artifact is what an entry is about to describe.
type artifact struct {
	description
	data []byte
	// source is where the file that was read is served, or "".
	source string
	// url is where data is served already. If that is "", add writes it into the
	// site, under a name that ends in extension.
	url, extension string
	// remote says how to reach a live server, and tools is its list. Any other artifact has neither.
	remote jsondoc.Value
	tools  *toollist.List
}

// warnOfLinks says that the files of a skill which is listed as it is are left out.
func (art *artifact) warnOfLinks(fix string) {
	if !art.isSkillText() {
		return
	}
	if links := skill.Links(art.data); len(links) > 0 {
		art.warnf("the entry does not cover what the skill links to: %s; %s", strings.Join(links, ", "), fix)
	}
}

func (p *Project) readFile(_ context.Context, o AddOptions) (artifact, error) {
	path := o.Source
	info, err := os.Stat(path)
	isFolder := err == nil && info.IsDir()
	if isFolder {
		path = filepath.Join(path, skill.File)
	}
	if isFolder && (!exists(path) || o.Type != "") {
		return artifact{}, problem.BadInput.Errorf("%s is a folder, and only a skill's is packed", o.Source).
			WithHint("name a file in it; or give it a %s, and leave out %s", skill.File, option.Type)
	}
	data, err := limit.Artifact.ReadFile(path)
	if err != nil {
		return artifact{}, err
	}
	d, err := describe(path, data, filepath.Base(path), o.Type)
	if err != nil {
		return artifact{}, err
	}

	art := artifact{description: d, data: data, extension: strings.ToLower(filepath.Ext(path))}
	if d.kind == kindSkill && art.extension == ".gz" {
		art.extension = ".tar.gz"
	}
	name, err := filepath.Rel(paths.Real(p.Site), paths.Real(path))
	if err == nil && filepath.IsLocal(name) {
		art.source = p.URL(escapePath(filepath.ToSlash(name)))
		art.url = art.source
	}
	if art.url == p.wellKnownURL(manifestName) || art.url == p.wellKnownURL(catalogName) {
		return artifact{}, problem.BadInput.Errorf("%s is the manifest, which cannot list itself", path)
	}
	if art.isSkillText() && o.Type == "" {
		return p.packSkill(art, path, isFolder)
	}
	art.warnOfLinks(fmt.Sprintf("leave out %s, and add packs them", option.Type))
	return art, nil
}

// packSkill returns a skill's Markdown as an archive, if the skill has other files.
func (p *Project) packSkill(art artifact, path string, isWhole bool) (artifact, error) {
	if err := art.skill.Pack(path, isWhole, p.Site); err != nil || art.skill.Packed == nil {
		return art, err
	}
	art.data, art.mediaType, art.extension, art.url = art.skill.Data, art.skill.MediaType, ".zip", ""
	art.notef("packed %s", strings.Join(art.skill.Packed, ", "))
	return art, nil
}
