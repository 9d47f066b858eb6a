// Package interop runs the relays against the official MCP client and
// conformance suites. Run "npm ci" in the module's folder interop first.
package interop

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
