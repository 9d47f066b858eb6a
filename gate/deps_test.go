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
