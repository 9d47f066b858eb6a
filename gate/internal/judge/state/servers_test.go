package state

import (
	"strconv"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/format/firstuse"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func holding(tools string) func(*firstuse.Record) error {
	return func(r *firstuse.Record) error {
		r.Tools = tools
		return nil
	}
}

func TestACommandThatDiffersAtEachStartKeepsItsLatestRecords(t *testing.T) {
	st := new(State)
	keyOf := func(n int) firstuse.Key {
		return firstuse.Key{Site: "cmd:docs", Identifier: "cmd:docs", Variant: strconv.Itoa(n)}
	}
	for n := range maxVariants + 1 {
		testpub.WantError(t, st.EditServer(t.Context(), keyOf(n), holding("{}")), "")
	}
	if all := st.Servers(); len(all) != maxVariants || all[keyOf(0)].Tools != "" || all[keyOf(1)].Tools == "" {
		t.Errorf("it keeps %v", all)
	}
}

func TestWhatWaitsHasRoomOfItsOwn(t *testing.T) {
	st, large := new(State), strings.Repeat("x", 3<<20)
	wait := func(r *firstuse.Record) error {
		r.Waiting.Tools = large
		return nil
	}
	a, b := firstuse.Key{Site: "a.example", Identifier: "a"}, firstuse.Key{Site: "a.example", Identifier: "b"}
	testpub.WantError(t, st.EditServer(t.Context(), a, wait), "")
	testpub.WantError(t, st.EditServer(t.Context(), b, wait), "state per publisher")
	testpub.WantError(t, st.EditServer(t.Context(), b, holding(large)), "")
}
