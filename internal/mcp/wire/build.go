package wire

import (
	"strconv"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// The error codes of JSON-RPC and MCP that a relay uses.
const (
	CodeParse          = -32700
	CodeInvalidRequest = -32600
	CodeMethodNotFound = -32601
	CodeInternal       = -32603
	CodeHeaderMismatch = -32020
)

const blank jsondoc.Value = `{"jsonrpc":"2.0"}`

// Request returns a request or, if id is absent, a notification.
func Request(id jsondoc.Value, method string, params jsondoc.Value) Message {
	encoded := blank.Set("id", id).SetText("method", method).Set("params", params)
	return Message{JSON: encoded, ID: id, Method: method, Params: params}
}

// Result returns the answer to the request id.
func Result(id, result jsondoc.Value) Message {
	return Message{JSON: blank.Set("id", id).Set("result", result), ID: id, Result: result}
}

// Error returns a response that holds an error object. If id is absent, it
// answers no request in particular.
func Error(id, object jsondoc.Value) Message {
	written := id
	if id == jsondoc.Absent {
		written = "null"
	}
	return Message{JSON: blank.Set("id", written).Set("error", object), ID: id, Error: object}
}

// ErrorObject returns the error member of a response. A reason, which is for
// programs, goes in its data.
func ErrorObject(code int, reason, message string) jsondoc.Value {
	object := jsondoc.Absent.Set("code", jsondoc.Int(int64(code))).Set("message", jsondoc.String(message))
	return object.Set("data", jsondoc.Absent.SetText("reason", reason))
}

// Code returns the code of an error object, or 0.
func Code(object jsondoc.Value) int {
	code, _ := strconv.Atoi(string(object.Get("code")))
	return code
}
