package npm

import (
	"regexp"
	"testing"
)

// The version goes into a command line, where it must be no option, range or address.
func FuzzHighest(f *testing.F) {
	f.Add([]byte(`"1.2.3"`))
	f.Add([]byte("[\r\n  \"1.10.0-rc.1+b\",\n  \"1.9.0\", \"--call=x\"\n]\n"))
	plain := regexp.MustCompile(`^(\d+\.\d+\.\d+[\w.+-]*)?$`)
	f.Fuzz(func(t *testing.T, out []byte) {
		if version := highest(out); !plain.MatchString(version) || highest([]byte(version)) != version {
			t.Errorf("the version is %q", version)
		}
	})
}
