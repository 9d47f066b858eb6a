package toollist

// Drift returns the lines of [Diff] that show what a relay would hold back of a later list.
func Drift(approved, later *List) (lines []string) {
	for _, change := range Diff(approved, later) {
		if !change.Removed {
			lines = append(lines, change.Text)
		}
	}
	return lines
}
