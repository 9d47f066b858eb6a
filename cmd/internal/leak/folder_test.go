package leak_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/internal/base/problem"
)

func write(path, content string) {
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	must(0, os.WriteFile(path, []byte(content), 0o600))
}

func link(t *testing.T, target, name string) {
	if err := os.Symlink(target, name); err != nil {
		t.Skip(err)
	}
}

// expect checks that err is nil if want is "", and else that it says want.
func expect(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(filepath.ToSlash(problem.Describe(err)), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestCheckFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	check := func(want string) {
		t.Helper()
		expect(t, leak.CheckFolder(t.Context(), "site", func(path string) bool { return path == "a/log" }), want)
	}
	check("")
	for _, path := range []string{"site/.git/k", "site/a/node_modules/b/k", "site/a/log/k", "private/k"} {
		write(path, ecPEM)
	}
	check("")
	expect(t, leak.CheckFolder(t.Context(), "site", nil), "site/a/log/k holds a private key")

	write("site/.hidden/b.zip", zipped(ecDER))
	check("site/.hidden/b.zip holds a private key (DER, member dir/0)")
	must(0, os.RemoveAll("site/.hidden"))

	link(t, "..", "site/a/cycle")
	link(t, "nowhere", "site/dangling")
	check("")
	link(t, "../private", "site/folder")
	check("site/folder/k holds")
	link(t, "../private/k", "site/file")
	check("site/file holds")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := leak.CheckFolder(ctx, "site", nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAKeyLiesInNoSite(t *testing.T) {
	t.Chdir(t.TempDir())
	expect(t, leak.CheckKeyPlace("a.key", "site", ""), "")
	expect(t, leak.CheckKeyPlace("site/keys/a.key", "site"), "lies in the site site")
	for _, name := range []string{"did.json", "ard.json", "ai-catalog.json"} {
		write(name+"/.well-known/"+name, "{}")
		expect(t, leak.CheckKeyPlace(name+"/keys/a.key"), "keep the key outside")
	}
	link(t, "did.json", "alias")
	expect(t, leak.CheckKeyPlace("alias/a.key"), "lies in the site")
}

func TestGitTakesNoKey(t *testing.T) {
	program, err := exec.LookPath("git")
	if err != nil {
		t.Skip(err)
	}
	git := func(args ...string) string {
		settings := []string{"-c", "user.name=test", "-c", "user.email=test@example.invalid"}
		return string(must(exec.Command(program, append(settings, args...)...).Output()))
	}
	for _, hasGit := range []bool{true, false} {
		t.Run(fmt.Sprint("git on the PATH: ", hasGit), func(t *testing.T) {
			t.Chdir(t.TempDir())
			t.Setenv("HOME", t.TempDir())
			t.Setenv("XDG_CONFIG_HOME", t.TempDir())
			write("main/sub/tracked.key", "")
			write("main/sub/.gitignore", "*.pem\n!*.key")
			git("init", "main")
			git("-C", "main", "add", ".")
			git("-C", "main", "commit", "-m", "Start")
			git("-C", "main", "worktree", "add", "../tree")
			if !hasGit {
				t.Setenv("PATH", "")
			}

			if file := must(leak.KeepFromGit("outside.key")); file != "" {
				t.Errorf("wrote %s outside a repository", file)
			}
			for _, top := range []string{"main", "tree"} {
				expect(t, leak.CheckKeyPlace(top+"/sub/tracked.key"), "git rm --cached")
				for _, name := range []string{"tracked.key", "sub/next.key", "sub/#a [1].key", "sub/ignored.pem"} {
					expect(t, leak.CheckKeyPlace(top+"/"+name), "")
					isAdded := must(leak.KeepFromGit(top+"/"+name)) != ""
					if isAdded == (hasGit && name == "sub/ignored.pem") {
						t.Errorf("%s: added is %v", name, isAdded)
					}
					write(top+"/"+name, ecPEM)
				}
				if taken := git("-C", top, "ls-files", "--others", "--exclude-standard"); taken != ".gitignore\n" {
					t.Errorf("git would take %s", taken)
				}
			}

			_, err := leak.KeepFromGit("main/a\nb")
			expect(t, err, "cannot list it")
			write("main/linked/rules", "")
			link(t, "rules", "main/linked/.gitignore")
			_, err = leak.KeepFromGit("main/linked/a.key")
			expect(t, err, "cannot list it")
		})
	}
}

// BenchmarkCheckFolder searches 19,000 pages of 20 KB and 1,000 pictures of 100 KB.
func BenchmarkCheckFolder(b *testing.B) {
	dir := b.TempDir()
	page := strings.Repeat(`<p class="note">Keys &amp; tokens are <a href="/docs/a%20b?v=10">kept private</a>.</p>`+"\n", 230)
	picture := "\x89PNG\r\n\x1a\n\x00" + random(100_000)
	for i := range 20_000 {
		content := page
		if i%20 == 0 {
			content = picture
		}
		write(filepath.Join(dir, fmt.Sprint(i/100), fmt.Sprint(i)), content)
	}
	for b.Loop() {
		must(0, leak.CheckFolder(b.Context(), dir, nil))
	}
}

// BenchmarkCheckManifest checks a manifest of 10,000 signed entries.
func BenchmarkCheckManifest(b *testing.B) {
	entry := `{"identifier":"urn:air:acme.example:weather","url":"https://acme.example/weather.json",` +
		`"trustManifests":[{"signature":{"jws":"` + b64(random(120)) + ".." + b64(random(64)) + `"}}]}`
	manifest := []byte(`{"entries":[` + strings.Repeat(entry+",", 9_999) + entry + `]}`)
	b.SetBytes(int64(len(manifest)))
	for b.Loop() {
		must(0, leak.Check("ard.json", manifest))
	}
}
