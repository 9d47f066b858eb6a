package audit_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing"

	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
)

func ExampleAuditor_History() {
	policy, err := tlog.NewPolicy("log.acme.example+07e98426+AUB/Zz+FhGBCm/UwrZ9WmWfXBrcdKnVqc2S8p9Tk7Vqn")
	if err != nil {
		log.Fatal(err)
	}
	auditor := audit.Auditor{Log: tlog.Open("../testdata/log", nil), Policy: policy}
	history, err := auditor.History(context.Background(), "acme.example")
	if err != nil {
		log.Fatal(err)
	}
	for _, release := range history.Releases {
		fmt.Println(release.Index, release.Status)
		for _, change := range release.Changes {
			for _, member := range change.Artifact {
				fmt.Printf("  %s %s -> %s\n", member.Path, member.Old, member.New)
			}
		}
		for _, alert := range release.Alerts {
			fmt.Println(" ", alert.Code)
		}
	}
	// Output:
	// 0 verified
	// 1 verified
	//   /remotes/0/url "https://mcp.acme.example/v1" -> "https://mcp.other.example/v1"
	//   artifact_changed
	//   endpoint_changed
}

// Every later version must open this log and this state. Never write them again.
func TestStoredFormats(t *testing.T) {
	stored := must(os.ReadFile("../testdata/state.json"))
	auditor := audit.Auditor{
		Log:    tlog.Open("../testdata/log", nil),
		Policy: must(tlog.NewPolicy(string(must(os.ReadFile("../testdata/log.vkey"))))),
		State:  must(audit.ParseState(stored)),
	}
	if s, err := auditor.Check(t.Context()); err != nil || s.Releases != 2 {
		t.Errorf("got %+v, %v", s, err)
	}
	if h, err := auditor.History(t.Context(), host); err != nil || len(h.Releases) != 2 {
		t.Errorf("got %+v, %v", h, err)
	}
}
