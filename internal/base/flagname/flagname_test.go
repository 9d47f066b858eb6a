package flagname

import "testing"

func TestIn(t *testing.T) {
	got := In("option AllowUnpinned or option DID, with option SPIFFEIDs; no adoption Here, no option at all")
	if want := "--allow-unpinned or --did, with --spiffe-id; no adoption Here, no option at all"; got != want {
		t.Errorf("got %q", got)
	}
}
