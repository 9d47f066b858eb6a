package protect

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/ardsign/ardsign/internal/base/paths"
)

// projectFiles are those that clients read in a project's folder.
var projectFiles = []string{
	".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json", ".vscode/settings.json", "*.code-workspace",
	".gemini/settings.json", ".codex/config.toml",
	"opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc",
}

// Find returns the files of the known clients that exist, for this user and the working directory.
func Find() (files []string) {
	seen := map[string]bool{}
	for _, path := range append(userFiles(), existing(".", projectFiles...)...) {
		if target := paths.Real(path); !seen[target] {
			seen[target] = true
			files = append(files, path)
		}
	}
	return files
}

func userFiles() []string {
	// Without a home these are "", and only the variables lead to files.
	home, _ := os.UserHomeDir()
	config, _ := os.UserConfigDir()
	env := os.Getenv

	editors := []string{"Code/User", "Code - Insiders/User"}
	editorFiles := []string{"mcp.json", "settings.json", "profiles/*/mcp.json", "profiles/*/settings.json"}
	opencodeFiles := []string{"opencode.json", "opencode.jsonc"}
	opencode := below(cmp.Or(env("XDG_CONFIG_HOME"), below(home, ".config")), "opencode")
	folder, name := filepath.Split(env("OPENCODE_CONFIG"))

	files := slices.Concat(
		existing(config, "Claude/claude_desktop_config.json"),
		existing(env("LOCALAPPDATA"), "Packages/Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json"),
		existing(cmp.Or(env("CLAUDE_CONFIG_DIR"), home), ".claude.json"),
		existing(home, ".cursor/mcp.json"),
	)
	for _, editor := range editors {
		files = append(files, existing(below(cmp.Or(env("VSCODE_APPDATA"), config), editor), editorFiles...)...)
	}
	return slices.Concat(files,
		existing(below(env("VSCODE_PORTABLE"), "user-data/User"), editorFiles...),
		existing(below(home, ".vscode-server/data/User"), editorFiles...),
		existing(cmp.Or(env("GEMINI_CLI_HOME"), home), ".gemini/settings.json"),
		existing(cmp.Or(env("CODEX_HOME"), below(home, ".codex")), "config.toml"),
		existing(opencode, append(opencodeFiles, "config.json")...),
		existing(below(home, ".opencode"), opencodeFiles...),
		existing(env("OPENCODE_CONFIG_DIR"), opencodeFiles...),
		existing(cmp.Or(folder, "."), name),
	)
}

// below returns a folder's subfolder, or "" if there is no folder.
func below(folder, name string) string {
	if folder == "" {
		return ""
	}
	return filepath.Join(folder, name)
}

// existing returns the files of a folder that match patterns.
func existing(folder string, patterns ...string) (files []string) {
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(folder), pattern) // with no folder, or no pattern, there are none
		for _, name := range names {
			files = append(files, filepath.Join(folder, name))
		}
	}
	return files
}

// IsShared reports whether a file may be shared with a project: it is not known to serve this user alone.
func IsShared(path string) bool {
	if name := filepath.Base(path); name == "claude_desktop_config.json" || name == ".claude.json" {
		return false
	}
	return !slices.ContainsFunc(userFiles(), func(own string) bool { return paths.Real(own) == paths.Real(path) })
}

// projectOf returns the folder of the project that a shared file belongs to, and
// how its client spells the start of a path in that folder.
func projectOf(path string) (folder, prefix string) {
	folder = paths.Real(filepath.Dir(path))
	switch filepath.Base(folder) {
	case ".vscode", ".cursor":
		return filepath.Dir(folder), "${workspaceFolder}/"
	case ".gemini", ".codex", ".opencode":
		return filepath.Dir(folder), "./"
	}
	return folder, "./"
}
