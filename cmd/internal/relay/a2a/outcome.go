package a2a

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ardsign/ardsign/cmd/internal/relay"
)

// A witness reads an answer as it passes, to tell whether the agent reports a
// failure: JSON-RPC and streams do so under status 200. It holds only the start
// of a body, or of each line of a stream.
type witness struct {
	isStream bool
	start    []byte
	// failure is the reason for the log, or "".
	failure string
	// hasSkipped says that some message was too long to read whole.
	hasSkipped bool
}

// witnessedBytes is how much of a message a witness reads. It is outside the bytes in flight.
const witnessedBytes = 128 << 10

func (w *witness) Write(data []byte) (int, error) {
	if !w.isStream {
		w.keep(data)
		return len(data), nil
	}
	for line := range bytes.Lines(data) {
		w.keep(line)
		if bytes.HasSuffix(line, []byte("\n")) {
			w.endMessage()
		}
	}
	return len(data), nil
}

// outcome returns how an answer with a status has ended its call.
func (w *witness) outcome(status int) (_ relay.Outcome, reason string) {
	switch {
	case status >= http.StatusBadRequest || w.failure != "":
		return relay.OutcomeError, w.failure
	case w.hasSkipped:
		return relay.OutcomeOK, "unread"
	}
	return relay.OutcomeOK, ""
}

func (w *witness) keep(data []byte) {
	w.hasSkipped = w.hasSkipped || len(w.start)+len(data) > witnessedBytes
	w.start = append(w.start, data[:min(len(data), witnessedBytes-len(w.start))]...)
}

// endMessage reads what has been kept, which may break off anywhere.
func (w *witness) endMessage() {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(bytes.TrimPrefix(w.start, []byte("data:"))))
	w.start = nil
	for w.failure == "" {
		token, err := decoder.ReadToken()
		if err != nil {
			return
		}
		switch {
		case token.Kind() == '{' && decoder.StackDepth() == 2 && decoder.StackPointer() == "/error":
			w.failure = "agent_error"
		case token.Kind() == '"' && isFailedState(token.String()) && slices.Contains(statePlaces, decoder.StackPointer()):
			w.failure = "task_failed"
		}
	}
}

// statePlaces are where a task's state stands, in each version and binding.
var statePlaces = []jsontext.Pointer{
	"/status/state", "/task/status/state", "/statusUpdate/status/state",
	"/result/status/state", "/result/task/status/state", "/result/statusUpdate/status/state",
}

func isFailedState(state string) bool {
	state = strings.TrimPrefix(state, "TASK_STATE_")
	return strings.EqualFold(state, "failed") || strings.EqualFold(state, "rejected")
}
