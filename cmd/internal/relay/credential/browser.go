package credential

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/pkg/browser"
)

// silenceBrowser keeps a browser's output off standard output, which is protocol.
var silenceBrowser = sync.OnceFunc(func() { browser.Stdout, browser.Stderr = io.Discard, io.Discard })

// OpenBrowser shows an http or https URL in the program that $BROWSER names, or
// else in the system's browser. It does not wait, and cannot tell if it worked.
func OpenBrowser(url string) {
	if !strings.HasPrefix(url, "https://") && !strings.HasPrefix(url, "http://") {
		return
	}
	choices := os.Getenv("BROWSER")
	if choices == "" {
		silenceBrowser()
		go func() { _ = browser.OpenURL(url) }()
		return
	}
	for _, choice := range filepath.SplitList(choices) {
		args := browserCommand(choice, url)
		cmd := exec.Command(args[0], args[1:]...)
		if len(args) > 1 && cmd.Start() == nil {
			go func() { _ = cmd.Wait() }()
			return
		}
	}
}

// browserCommand reads one choice of $BROWSER: a program, perhaps with arguments,
// in which %s stands for the URL. No shell sees the URL.
func browserCommand(choice, url string) []string {
	if _, err := exec.LookPath(choice); err == nil {
		return []string{choice, url} // its path may have spaces
	}
	args := strings.Fields(choice)
	if !strings.Contains(choice, "%s") {
		return append(args, url)
	}
	for i := 1; i < len(args); i++ {
		args[i] = strings.ReplaceAll(args[i], "%s", url)
	}
	return args
}
