// Package npm finds out which version of a package npx would run. It asks the
// user's own npm, so that the user's registries and credentials apply.
package npm

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// timeout bounds one question. npm itself retries a registry for over a minute.
const timeout = 30 * time.Second

// Newest runs a command from [bare.Package.View], and returns the highest version
// that it lists. It runs in a folder, whose project may name a registry, if that is still there.
func Newest(ctx context.Context, view []string, folder string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, view[0], view[1:]...)
	cmd.WaitDelay = time.Second
	if _, err := os.Stat(folder); err == nil {
		cmd.Dir = folder
	}
	out, err := cmd.Output()
	if err != nil {
		answer, _ := jsondoc.Parse(out) // npm says why in JSON, if it ran
		why := cmp.Or(answer.Root.Get("error", "code").Text(), cmp.Or(ctx.Err(), err).Error())
		return "", problem.Unavailable.Errorf("npm view %s failed: %s", view[2], text.Shorten(why, 200))
	}
	newest := highest(out)
	if newest == "" {
		return "", problem.Unavailable.Errorf("npm knows no version for %s", view[2])
	}
	return newest, nil
}

// highest returns the highest version in npm's answer, or "". One version is a JSON string, and several are an array.
func highest(out []byte) (newest string) {
	for field := range bytes.FieldsFuncSeq(out, func(r rune) bool { return strings.ContainsRune("\"[], \r\n", r) }) {
		if version := string(field); bare.IsExactNPM(version) && card.Newer(version, newest) {
			newest = version
		}
	}
	return newest
}

var password = lazy.Regexp(`://[^/]*@`)

// Lasting returns a command from [bare.Package.View] as it may be stored: with the
// registry that this process's environment names, and with no password.
func Lasting(view []string) (lasting []string) {
	var settings []string
	for _, name := range []string{"registry", "userconfig"} {
		if value := setting(name); value != "" {
			settings = append(settings, "--"+name+"="+value)
		}
	}
	// An option of the command itself comes later, and so counts.
	for _, word := range slices.Concat(view[:3], settings, view[3:]) {
		lasting = append(lasting, password().ReplaceAllString(word, "://"))
	}
	return lasting
}

// setting returns one of npm's settings, as this process's environment gives it.
func setting(name string) string {
	variable := "npm_config_" + name
	return cmp.Or(os.Getenv(variable), os.Getenv(strings.ToUpper(variable)))
}

// An Installed package is one that npx takes from a project or from npm's global folder, and does not fetch.
type Installed struct {
	// Project is the folder that has it, or "" if the package is not installed.
	Project string
	// Version is "" if npx finds only a program of that name.
	Version string
}

// Find looks for a package as npx does when it is given no version.
func Find(folder, name string) Installed {
	if installed := findInProject(folder, name); installed != (Installed{}) {
		return installed
	}
	return findGlobal(name)
}

// findGlobal looks below the prefix that the environment names, and beside each folder of the PATH.
func findGlobal(name string) Installed {
	prefix := setting("prefix")
	for _, bin := range append([]string{filepath.Join(prefix, "bin")}, filepath.SplitList(os.Getenv("PATH"))...) {
		modules := filepath.Join(bin, "..", "lib", "node_modules")
		if runtime.GOOS == "windows" {
			modules = filepath.Join(bin, "node_modules")
		}
		installed := readManifest(filepath.Join(modules, name))
		target, _ := os.Readlink(filepath.Join(bin, name))
		if filepath.IsAbs(bin) && (installed.IsObject() || strings.Contains(target, "node_modules")) {
			return Installed{Project: modules, Version: installed.Get("version").Text()}
		}
	}
	return Installed{}
}

// findInProject looks in a folder and those above it.
func findInProject(folder, name string) Installed {
	for {
		project, modules := readManifest(folder), filepath.Join(folder, "node_modules")
		installed := readManifest(filepath.Join(modules, name))
		_, noProgram := os.Stat(filepath.Join(modules, ".bin", name))
		isOwnProgram := project.Get("bin", name).IsString() ||
			project.Get("bin").IsString() && project.Get("name").Text() == name
		if noProgram == nil || isOwnProgram || project.IsObject() && installed.IsObject() {
			return Installed{Project: folder, Version: installed.Get("version").Text()}
		}
		if folder == filepath.Dir(folder) {
			return Installed{}
		}
		folder = filepath.Dir(folder)
	}
}

// readManifest returns a folder's package.json, which is absent unless it can be read.
func readManifest(folder string) jsondoc.Value {
	data, _ := os.ReadFile(filepath.Join(folder, "package.json"))
	manifest, _ := jsondoc.Parse(data)
	return manifest.Root
}
