package atomicfile

// ReplaceIf is [Replace] for a caller that does not hold the old bytes. It asks
// isUnchanged at the last moment, and refuses with [ErrChanged] if that is false.
func ReplaceIf(path string, data []byte, isUnchanged func() bool) error {
	return write(path, data, func() error {
		if !isUnchanged() {
			return ErrChanged
		}
		return nil
	})
}
