package discover

import (
	"errors"
	"net/http"
	"strings"

	"github.com/ardsign/ardsign/internal/base/text"
)

const robotsPath = "/robots.txt"

func (s *search) agentmaps() []string {
	var urls []string
	resp := s.get(robotsPath, "text/plain, */*;q=0.1", func(body []byte) { urls = parseRobots(body) })
	if resp == nil || resp.Status != http.StatusOK {
		return nil
	}
	if resp.HTML {
		s.noteMiss(s.origin+robotsPath, errHTML)
		return nil
	}
	if len(urls) == 0 {
		s.noteMiss(s.origin+robotsPath, errors.New("no Agentmap line"))
	}
	for i, u := range urls {
		urls[i] = resolve(resp.URL, u)
	}
	return urls
}

// parseRobots returns the values of the Agentmap lines. Like Sitemap in
// RFC 9309, they belong to no group of user agents.
func parseRobots(body []byte) []string {
	body, _ = text.Decode(body)
	var urls []string
	for line := range strings.FieldsFuncSeq(string(body), func(c rune) bool { return c == '\n' || c == '\r' }) {
		line, _, _ = strings.Cut(line, "#")
		name, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		if value != "" && strings.EqualFold(strings.TrimSpace(name), "agentmap") {
			urls = append(urls, strings.Clone(value)) // which lets go of the file
		}
	}
	return urls
}
