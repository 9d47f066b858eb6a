package leak

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/paths"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// CheckKeyPlace refuses a path for a private key if it lies in a site, or git
// tracks it. Beside the sites that are named, any folder whose .well-known holds
// a manifest or a DID document is one. The file need not exist, and nothing is written.
func CheckKeyPlace(path string, sites ...string) error {
	sites = append(slices.Clone(sites), folderAbove(path, ".well-known/did.json"),
		folderAbove(path, ".well-known/ard.json"), folderAbove(path, ".well-known/ai-catalog.json"))
	for _, site := range sites {
		if site != "" && paths.Within(path, site) {
			return problem.BadInput.Errorf("the private key %s lies in the site %s, which is deployed", path, site).
				WithHint("keep the key outside that folder, such as in %s",
					filepath.Join(filepath.Dir(paths.Real(site)), filepath.Base(path)))
		}
	}
	if isTracked(path) {
		return problem.BadInput.Errorf("git tracks %s, so a private key there would be committed", path).
			WithHint("name another file, or first run git rm --cached %s", path)
	}
	return nil
}

// KeepFromGit has git ignore a key that is about to be written, by a line in the
// .gitignore beside it. It returns that file's name, or "" if the key lies in no
// repository or is ignored already. [CheckKeyPlace] comes first: git ignores no file that it tracks.
func KeepFromGit(path string) (ignoreFile string, err error) {
	isIgnored, err := askGit(path, "check-ignore", "--quiet")
	if isIgnored || err != nil && folderAbove(path, ".git") == "" {
		return "", nil
	}

	folder, name := filepath.Split(path)
	ignoreFile = folder + ".gitignore"
	info, err := os.Lstat(ignoreFile)
	isLink := err == nil && !info.Mode().IsRegular() // git follows no link to a .gitignore
	if isLink || strings.ContainsAny(name, "\r\n") {
		return "", problem.BadInput.Errorf("git would take the private key %s, and %s cannot list it", path, ignoreFile).
			WithHint("keep the key outside the repository")
	}
	old, err := os.ReadFile(ignoreFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	line := "/" + patternSigns().ReplaceAllString(name, `\$0`) + "\n"
	if len(old) > 0 && !bytes.HasSuffix(old, []byte("\n")) {
		line = "\n" + line
	}
	return ignoreFile, appendTo(ignoreFile, line)
}

// IsIgnored reports whether git says that it ignores a file.
func IsIgnored(path string) bool {
	isIgnored, _ := askGit(path, "check-ignore", "--quiet") // without git, nothing is known to be
	return isIgnored
}

// patternSigns are the characters that a .gitignore does not take literally.
var patternSigns = lazy.Regexp(`[\\*?\[ ]`)

// appendTo loses no line that another command adds meanwhile.
func appendTo(path, line string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line)
	return errors.Join(err, file.Close())
}

func isTracked(path string) bool {
	isListed, err := askGit(path, "--literal-pathspecs", "ls-files", "--error-unmatch")
	top := folderAbove(path, ".git")
	if err == nil || top == "" {
		return isListed
	}

	// Git is missing, or distrusts the repository. Its index holds each path in full, unless it is of version 4.
	gitFolder := filepath.Join(top, ".git")
	if link, err := os.ReadFile(gitFolder); err == nil { // a worktree or a submodule
		gitFolder = strings.TrimSpace(strings.TrimPrefix(string(link), "gitdir:"))
		if !filepath.IsAbs(gitFolder) {
			gitFolder = filepath.Join(top, gitFolder)
		}
	}
	index, _ := os.ReadFile(filepath.Join(gitFolder, "index"))
	name, _ := filepath.Rel(top, paths.Real(path))
	entry := append([]byte{byte(len(name))}, filepath.ToSlash(name)+"\x00"...)
	return bytes.Contains(index, entry)
}

// askGit runs a git command that answers yes or no about a file. The error says that it did neither.
func askGit(path string, args ...string) (bool, error) {
	folder, name := filepath.Split(paths.Real(path))
	git := exec.Command("git", append(args, "--", "./"+name)...)
	git.Dir = folder
	err := git.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return false, nil
	}
	return err == nil, err
}

// folderAbove returns the nearest folder above path that holds a slash-separated name, or "".
func folderAbove(path, name string) string {
	for dir := range paths.Above(path) {
		if _, err := os.Stat(filepath.Join(dir, filepath.FromSlash(name))); err == nil {
			return dir
		}
	}
	return ""
}
