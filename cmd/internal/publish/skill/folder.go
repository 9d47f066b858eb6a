package skill

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/paths"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

var (
	// linkPatterns find the target of an inline link or image, of a reference, and of an HTML attribute.
	linkPatterns = []func() *regexp.Regexp{
		lazy.Regexp(`\]\(\s*(<[^>\n]+>|(?:[^\s()]|\([^\s()]*\))+)`),
		lazy.Regexp(`(?m)^ {0,3}\[[^\]^\n]+\]:[ \t]*(<[^>\n]+>|\S+)`),
		lazy.Regexp(`\b(?:href|src)=["']([^"'\n]+)`),
	}
	// mention finds a path in running text, which is how Agent Skills names a script.
	// Only Markdown and the specification's three folders count: "save your credentials.json" means no file of the skill.
	mention = lazy.Regexp(`\b(?:scripts|references|assets)/[\pL\pN_./-]*[\pL\pN_]|[\pL\pN_./-]+\.md\b`)
)

// Links returns the relative paths that a Markdown file links to.
func Links(data []byte) []string {
	markdown, _ := text.DecodeString(data)
	var targets []string
	for _, pattern := range linkPatterns {
		for _, match := range pattern().FindAllStringSubmatch(markdown, -1) {
			u, err := url.Parse(strings.Trim(match[1], "<>"))
			if err == nil && u.Scheme == "" && u.Host == "" && u.Path != "" && !slices.Contains(targets, u.Path) {
				targets = append(targets, u.Path)
			}
		}
	}
	return targets
}

// A packer gathers the files of a skill from its folder.
type packer struct {
	*Skill
	// folder is where the skill really lies, and main is its Markdown file there.
	folder, main string
	files        members
	size         int64
}

// Pack makes s, the Markdown file at mainPath, into an archive if the skill has other
// files: all of its folder, or those that it links to. The folder site is never packed whole.
func (s *Skill) Pack(mainPath string, isWhole bool, site string) error {
	k := &packer{Skill: s, folder: paths.Real(filepath.Dir(mainPath)), main: filepath.Base(mainPath)}
	k.files = members{File: {data: s.Data}}
	holdsSite := paths.Within(site, k.folder)
	if isWhole && holdsSite {
		return problem.BadInput.Errorf("%s holds the site, and so more than a skill", filepath.Dir(mainPath)).
			WithHint("name its %s, which brings only the files that it links to", File)
	}
	if err := k.follow(File); err != nil {
		return err
	}

	switch {
	case isWhole:
		if err := k.takeFolder("."); err != nil {
			return err
		}
	case k.main == File && !holdsSite:
		if err := k.warnOfRest(); err != nil {
			return err
		}
	}
	if len(k.files) == 1 {
		return nil
	}
	packed, err := k.files.zip()
	s.Data, s.MediaType, s.Packed = packed, ZipType, k.files.names()
	return err
}

// follow takes the files that the Markdown file called name links to or mentions.
func (k *packer) follow(name string) error {
	data := k.files[name].data
	for _, target := range Links(data) {
		linked := k.resolve(name, target)
		if reason := k.whyLeftOut(linked); reason != "" {
			k.warnf("%s links to %s, which %s and is left out", name, target, reason)
		} else if err := k.take(linked); err != nil {
			return err
		}
	}
	markdown, _ := text.DecodeString(data)
	for _, target := range mention().FindAllString(markdown, -1) {
		if mentioned := k.resolve(name, target); k.whyLeftOut(mentioned) == "" {
			if err := k.take(mentioned); err != nil {
				return err
			}
		}
	}
	return nil
}

// resolve returns the path in the skill that a file means by target. Markdown
// reads it from that file's folder, and Agent Skills from the skill's.
func (k *packer) resolve(from, target string) string {
	beside := path.Join(path.Dir(from), target)
	if path.IsAbs(target) || !k.has(beside) && k.has(target) {
		return path.Clean(target)
	}
	return beside
}

func (k *packer) has(name string) bool {
	_, err := os.Stat(k.onDisk(name))
	return err == nil
}

func (k *packer) onDisk(name string) string { return filepath.Join(k.folder, filepath.FromSlash(name)) }

// whyLeftOut says why the path called name is no part of the skill, or returns "".
func (k *packer) whyLeftOut(name string) string {
	actual, err := filepath.Rel(k.folder, paths.Real(k.onDisk(name)))
	if err != nil || !fs.ValidPath(name) || !filepath.IsLocal(actual) {
		return "is outside the skill's folder"
	}
	info, err := os.Stat(k.onDisk(name))
	switch {
	case err != nil:
		return "cannot be found"
	case actual == ".":
		return "is the skill's whole folder"
	case isPrivate(name) || isPrivate(filepath.ToSlash(actual)):
		return "is hidden or generated"
	case info.IsDir() && actual != filepath.FromSlash(name):
		return "is a symbolic link to a folder"
	case !info.IsDir() && !info.Mode().IsRegular():
		return "is not a plain file"
	}
	return ""
}

// isPrivate reports whether a path belongs to the author's machine, as .env and .git do.
func isPrivate(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return strings.HasPrefix(part, ".") || part == "node_modules" || part == "__pycache__"
	})
}

// take adds a file and what it links to, or a folder's files.
func (k *packer) take(name string) error {
	if _, isTaken := k.files[name]; isTaken || name == k.main {
		return nil
	}
	info, err := os.Stat(k.onDisk(name))
	if err != nil {
		return err
	}
	if info.IsDir() {
		return k.takeFolder(name)
	}
	data, err := limit.Artifact.ReadFile(k.onDisk(name))
	if err != nil {
		return err
	}
	if err := leak.Check(k.onDisk(name), data); err != nil {
		return err
	}
	k.size += int64(len(data))
	if err := limit.Artifact.Check(k.size); err != nil {
		return fmt.Errorf("%s: %w", k.folder, err)
	}
	k.files[name] = member{info.Mode(), data}
	if !isMarkdown(name) {
		return nil
	}
	return k.follow(name)
}

func (k *packer) takeFolder(folder string) error {
	names, err := k.filesIn(folder)
	if err != nil {
		return err
	}
	for _, name := range names {
		if reason := k.whyLeftOut(name); reason != "" {
			k.warnf("%s %s and is left out", name, reason)
		} else if err := k.take(name); err != nil {
			return err
		}
	}
	return nil
}

// filesIn lists what lies below a folder of the skill, and is not private.
func (k *packer) filesIn(folder string) ([]string, error) {
	var names []string
	err := fs.WalkDir(os.DirFS(k.folder), folder, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == folder:
			return err
		case isPrivate(name) && entry.IsDir():
			return fs.SkipDir
		case !isPrivate(name) && !entry.IsDir():
			names = append(names, name)
		}
		return nil
	})
	return names, err
}

// warnOfRest names the files that nothing links to, since a script may need them all the same.
func (k *packer) warnOfRest() error {
	names, err := k.filesIn(".")
	rest := slices.DeleteFunc(names, func(name string) bool {
		_, isTaken := k.files[name]
		return isTaken || k.whyLeftOut(name) != ""
	})
	if len(rest) > 0 {
		k.warnf("left out what nothing links to: %s; to publish that too, add the skill's folder",
			text.Shorten(strings.Join(rest, ", "), 200))
	}
	return err
}
