package store_test

import (
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/log/ledger"
	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/tlog/store"
)

func TestFolderIsRefused(t *testing.T) {
	dir, key := t.TempDir(), testledger.NewKey(t).Private()
	_, opening := store.Open(t.Context(), dir, store.Options{Key: key})
	_, repairing := ledger.Repair(t.Context(), dir, nil)
	for _, err := range []error{store.Init(t.Context(), dir, key), opening, repairing} {
		if err == nil || !strings.Contains(err.Error(), "cannot be written on Windows") {
			t.Errorf("got %v", err)
		}
	}
}
