package lock_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// Locks are in version control, so the size at which a level stays on one line is part of the format.
func TestWhereARecordStopsBeingIndented(t *testing.T) {
	for size, want := range map[int]string{456: `"k0": 0,` + "\n", 457: `"list": {"k0":0,"k1":0,`} {
		var members []string
		for i := range size {
			members = append(members, fmt.Sprintf(`"k%d":0`, i))
		}
		l, err := lock.Parse([]byte(`{"version":2,"tools":[{"identifier":"a","list":{` + strings.Join(members, ",") + `}}]}`))
		testpub.WantError(t, err, "")
		file, err := l.Marshal()
		testpub.WantError(t, err, "")
		if !strings.Contains(string(file), want) {
			t.Errorf("a list of %d members lacks %q:\n%.200s", size, want, file)
		}
	}
}
