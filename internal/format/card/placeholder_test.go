package card

import "testing"

func TestPlaceholders(t *testing.T) {
	for _, version := range []string{
		"${VERSION}", "$VERSION", "v$(git describe)", "{{ .Version }}", "${{ github.ref_name }}", "{version}", "<version>",
		"[VERSION]", "%VERSION%", "%s", "@project.version@", "__VERSION__", "1.2.${BUILD}", "VERSION", "PACKAGE_VERSION",
		"your-version-here", "TODO", "x.y.z", "vX.Y.Z", "undefined", "REPLACE_ME", "0.0.0-PLACEHOLDER",
		"0.0.0-development", "0.0.0-semantically-released",
	} {
		if CheckVersion(version) == nil {
			t.Errorf("%s passes", version)
		}
	}
	for _, version := range []string{
		"", "1", "0.0.0", "0.0.79", "v2.1.0-rc.1+build.5", "2026-01-31", "1.0.0-dev", "1.0 (beta)", "version 2", "latest",
		"v0.0.0-20240102092130-5ac0b6a4141c",
	} {
		if err := CheckVersion(version); err != nil {
			t.Error(err)
		}
	}
	for artifact, isRefused := range map[string]bool{
		`{"version":"$V"}`: true,
		`{"version":"1.0","serverInfo":{"version":"$V"}}`:                    true,
		`{"packages":[{"version":"1"},{"version":"$V"}]}`:                    true,
		`{"packages":[{"identifier":"ghcr.io/acme/a:${VERSION}"}]}`:          true,
		`{"packages":[{"identifier":"https://acme.example/%C3%A9@2.mcpb"}]}`: false,
		`{"remotes":[{"url":"https://acme.example/{tenant}"}]}`:              false,
		`<html>`: false,
	} {
		if err := CheckVersions([]byte(artifact)); (err != nil) != isRefused {
			t.Errorf("%s: %v", artifact, err)
		}
	}
}
