package gate_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestConsumersLinkNothingHeavy(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "../verify", "../policy", "../tlog", "../tlog/audit", "../didweb", "../catalog", "../network", "../lint").Output()
	if err != nil || !strings.Contains(string(out), "go-jose") {
		t.Fatalf("%v\n%s", err, out)
	}
	heavy := regexp.MustCompile(`(?m)^.*(tessera|google.golang.org/grpc|aws-sdk|Azure|cloud.google.com|hashicorp|sigstore|go-did|opentelemetry|^testing$).*$`)
	for _, path := range heavy.FindAllString(string(out), -1) {
		t.Errorf("a consumer links %s", path)
	}
}

func TestInternalImportsNothingAboveIt(t *testing.T) {
	const format = `{{range .Deps}}{{$.ImportPath}} imports {{.}}{{"\n"}}{{end}}`
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", format, "../internal/...").Output()
	if err != nil || !strings.Contains(string(out), "imports github.com/ardsign/ardsign/catalog\n") {
		t.Fatalf("%v\n%s", err, out)
	}
	above := regexp.MustCompile(`(?m)^.* imports github.com/ardsign/ardsign/(gate|policy|sign|lint)(/.*)?$`)
	for _, line := range above.FindAllString(string(out), -1) {
		t.Error(line)
	}
}
