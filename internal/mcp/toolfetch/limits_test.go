package toolfetch_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// readEndlessPages lists the tools of a server that always has one page more.
func readEndlessPages(t *testing.T) error {
	mcp := testmcp.New(testmcp.Stateless, sample)
	mcp.On("tools/list", func(w http.ResponseWriter, _ *http.Request, m wire.Message) {
		testmcp.JSON(w, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"tools":[{"name":%[1]s}],"nextCursor":"more"}}`, m.ID))
	})
	site := testpub.NewServer(t)
	site.Handle(endpoint, mcp.ServeHTTP)
	_, err := toolfetch.List(t.Context(), site.Client(), testmcp.Stateless.Endpoint(endpoint))
	return err
}

func TestPagesAddUpInBytes(t *testing.T) {
	defer func(was limit.Size) { limit.ToolList = was }(limit.ToolList)
	limit.ToolList.Max = 200
	testpub.WantError(t, readEndlessPages(t), "tool list size limit")
}

func TestDefinitionsAreCounted(t *testing.T) {
	defer func(was limit.Count) { limit.Definitions = was }(limit.Definitions)
	limit.Definitions.Max = 2
	testpub.WantError(t, readEndlessPages(t), "tools or prompts per list limit")
	_, err := toollist.Parse([]byte(sample))
	testpub.WantError(t, err, "tools or prompts per list limit")
}
