package limit

// Met reports whether err is that of input past c.
func (c Count) Met(err error) bool { return Size{Name: c.Name}.Met(err) }
