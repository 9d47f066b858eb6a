package state

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/firstuse"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestAStateThatCouldNotBeReadBackIsNotSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ard.state")
	st, err := Open(path)
	testpub.WantError(t, err, "")
	testpub.WantError(t, st.Record(sighting("a.example", noon, "x")), "")

	defer func(was limit.Size) { limit.State = was }(limit.State)
	limit.State.Max = 16
	testpub.WantError(t, st.Save(t.Context()), "state file size limit")
	if _, err := os.Stat(path); err == nil {
		t.Error("the file was written")
	}
	key := firstuse.Key{Site: "a.example", Identifier: "a"}
	err = st.EditServer(t.Context(), key, holding("{}"))
	if err == nil || st.Server(key).Tools != "" {
		t.Errorf("a tool list that was not saved is held, with the error %v", err)
	}
}
