package ledger

import (
	"context"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/log/logkey"
)

var errNoFolder = problem.BadInput.Errorf(
	"a log in a local folder cannot be written on Windows, which lacks the file locks that it needs").
	WithHint("append to an ardlog, or run this under WSL; reading and checking a folder do work here")

// Folder fails: Tessera's POSIX driver does not build on Windows.
func Folder(string) (Backend, error) { return nil, errNoFolder }

// Repair fails as [Folder] does.
func Repair(context.Context, string, *logkey.Key) (uint64, error) { return 0, errNoFolder }
