package atomicfile

import (
	"errors"

	"golang.org/x/sys/windows"
)

// tryLock opens the lock file with no sharing. Windows deletes it when the
// handle closes, even if the process is killed.
func tryLock(path string) (release func(), err error) {
	name, err := windows.UTF16PtrFromString(lockFile(path))
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(name, windows.GENERIC_WRITE|windows.DELETE, 0, nil,
		windows.OPEN_ALWAYS, windows.FILE_ATTRIBUTE_NORMAL|windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_DELETE_PENDING) {
		return nil, errHeld
	}
	if err != nil {
		return nil, err
	}
	return func() { _ = windows.CloseHandle(handle) }, nil
}
