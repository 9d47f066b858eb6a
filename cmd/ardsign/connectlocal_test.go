package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

func init() { scriptPrograms["localserver"] = serveStdio }

// serveStdio is the program "localserver FILE", an MCP server with the tool list in a file.
// A call is answered with the tool's name and $DOCS_KEY, but that of "exit" ends the program.
func serveStdio() {
	fmt.Fprintln(os.Stderr, "localserver has started")
	fmt.Println("a banner, which is no message")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		packet, _ := wire.Parse(lines.Bytes())
		m := packet.Messages[0]
		data, _ := os.ReadFile(os.Args[1])
		list := jsondoc.Value(strings.TrimSpace(string(data)))
		result := jsondoc.Value(`{"prompts":[]}`)
		switch {
		case m.Method == wire.Cancelled:
			fmt.Fprintln(os.Stderr, "cancelled", m.Params.Get("requestId"))
			continue
		case !m.IsRequest():
			continue
		case m.Name() == "hang":
			fmt.Fprintln(os.Stderr, "hangs", m.ID)
			continue
		case m.Name() == "exit":
			os.Exit(7)
		case m.Method == wire.Initialize:
			result = list.Without("tools").SetText("protocolVersion", "2025-11-25").Set("capabilities", `{"tools":{}}`)
		case m.Method == wire.ListTools:
			result = list.Without("instructions")
		case m.Method == wire.CallTool:
			said := strings.TrimSpace("called " + m.Name() + " " + os.Getenv("DOCS_KEY"))
			result = jsondoc.Absent.Set("content", jsondoc.Array(jsondoc.Absent.SetText("text", said)))
		}
		fmt.Println(wire.Single(wire.Result(m.ID, result)))
	}
}
