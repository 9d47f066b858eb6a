package toolfetch

import (
	"context"
	"errors"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

var errNoList = errors.New("the server's result holds no list")

// Pages returns the elements of every page of one kind's list, as the server sent them, each once.
// The list ends with a page that has no cursor, or that has nothing new and a cursor that came before.
func Pages(
	ctx context.Context, server *upstream.Server, session upstream.Session, kind toollist.Kind,
) ([]jsondoc.Value, error) {
	var elements []jsondoc.Value
	var size int64
	var cursor jsondoc.Value
	isListed, isFollowed := map[jsondoc.Value]bool{}, map[jsondoc.Value]bool{}
	for range limit.ListPages.Max {
		result, err := server.Call(ctx, session, kind.ListMethod(), jsondoc.Value("{}").Set("cursor", cursor))
		if isRefusal(err) && mayMeanEnd(cursor) {
			return elements, nil
		}
		if err != nil {
			return nil, err
		}
		page, err := pageOf(result, kind)
		if err != nil {
			return nil, err
		}
		size += int64(len(result))
		if size > limit.ToolList.Max {
			return nil, limit.ToolList.Exceeded()
		}
		before := len(elements)
		for element := range page.Elements() {
			if !isListed[element] {
				isListed[element] = true
				elements = append(elements, element)
			}
		}
		if len(elements) > limit.Definitions.Max {
			return nil, limit.Definitions.Exceeded()
		}
		cursor = NextCursor(result)
		if cursor == jsondoc.Absent || isFollowed[cursor] && len(elements) == before {
			return elements, nil
		}
		isFollowed[cursor] = true
	}
	return nil, limit.ListPages.Exceeded()
}

// pageOf returns the array in a result. Servers also write an empty one as null, as {} or not at all.
func pageOf(result jsondoc.Value, kind toollist.Kind) (jsondoc.Value, error) {
	if err := wire.CheckMembers(result, kind.Member(), "nextCursor"); err != nil {
		return jsondoc.Absent, err
	}
	page := result.Get(kind.Member())
	isEmpty := page == "null" || page.IsObject() && page.IsEmpty() || result.IsObject() && result.IsEmpty()
	if !page.IsArray() && !isEmpty {
		return jsondoc.Absent, errNoList
	}
	return page, nil
}

// NextCursor returns the string or number that asks for the page after a result, or the absent value.
func NextCursor(result jsondoc.Value) jsondoc.Value {
	cursor := result.Get("nextCursor")
	if cursor.IsString() || strings.IndexAny(string(cursor), "-0123456789") == 0 {
		return cursor
	}
	return jsondoc.Absent
}

// mayMeanEnd reports whether a cursor is what some servers write for "no more".
func mayMeanEnd(cursor jsondoc.Value) bool { return cursor == `""` || cursor == "0" || cursor == "-1" }
