package interop

import (
	"bufio"
	"io"
	"net/http"
	"os/exec"
	"strconv"
	"sync"
	"testing"

	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpeer"
)

// A stdioFront puts a stdio server behind a URL, which is all that the
// conformance suites can test. It runs a process for each session, and for each
// request that has none.
type stdioFront struct {
	t       *testing.T
	program string
	args    []string

	mu       sync.Mutex
	sessions map[string]*stdioProcess
}

func newStdioFront(t *testing.T, program string, args []string) *stdioFront {
	return &stdioFront{t: t, program: program, args: args, sessions: map[string]*stdioProcess{}}
}

type stdioProcess struct {
	stdin io.WriteCloser

	mu sync.Mutex
	// streams holds the open requests, by id.
	streams map[string]chan wire.Message
}

func (f *stdioFront) start() *stdioProcess {
	cmd := exec.Command(f.program, f.args...)
	p := &stdioProcess{stdin: must(cmd.StdinPipe()), streams: map[string]chan wire.Message{}}
	stdout := bufio.NewReader(must(cmd.StdoutPipe()))
	testpeer.Start(f.t, cmd)
	go func() {
		for {
			line, err := stdout.ReadBytes('\n')
			if err != nil {
				return
			}
			p.route(must(wire.Parse(line)).Messages[0])
		}
	}()
	return p
}

// route sends a response to its request, and anything else to any open one.
func (p *stdioProcess) route(m wire.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, stream := range p.streams {
		if !m.IsResponse() {
			stream <- m
			return
		}
		if id == wire.Key(m.ID) {
			stream <- m
			delete(p.streams, id)
		}
	}
}

func (f *stdioFront) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	packet, err := wire.Parse(must(io.ReadAll(r.Body)))
	if r.Method != http.MethodPost || err != nil {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	m := packet.Messages[0]

	f.mu.Lock()
	p := f.sessions[r.Header.Get(wire.HeaderSession)]
	switch {
	case m.Method == wire.Initialize:
		session := strconv.Itoa(len(f.sessions) + 1)
		p = f.start()
		f.sessions[session] = p
		w.Header().Set(wire.HeaderSession, session)
	case p == nil:
		p = f.start()
		defer p.stdin.Close()
	}
	f.mu.Unlock()

	stream := make(chan wire.Message, 1000)
	p.mu.Lock()
	if m.IsRequest() {
		p.streams[wire.Key(m.ID)] = stream
	}
	_, _ = io.WriteString(p.stdin, packet.String()+"\n") // the suite reports what follows from a failure
	p.mu.Unlock()
	if !m.IsRequest() {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	for streaming := false; ; streaming = true {
		select {
		case <-r.Context().Done():
			return
		case answer := <-stream:
			if answer.IsResponse() && !streaming {
				testmcp.JSON(w, string(answer.JSON))
				return
			}
			testmcp.Events(w, string(answer.JSON))
			if answer.IsResponse() {
				return
			}
		}
	}
}
