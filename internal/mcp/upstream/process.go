package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/ardsign/ardsign/internal/base/child"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// A process is a server on this machine, which speaks over stdio. It is one
// conversation for as long as it runs, and so gives no session id.
type process struct {
	router
	child *child.Process
	// lines wait for the program to read them. A sender must be free meanwhile to read what the program writes.
	lines chan string
	// closing is closed once no more lines will come.
	closing     chan struct{}
	closingOnce sync.Once
	isClosed    atomic.Bool
	// ctx ends when the program has exited or could not start, and its cause says why.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// Start starts a command, and returns it as a server. stderr takes the program's
// standard error. If the program cannot start, each request fails as Start does.
func Start(command []string, stderr io.Writer) (*Server, error) {
	p := &process{router: newRouter(), lines: make(chan string, limit.ClientRequests.Max), closing: make(chan struct{})}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	s := &Server{process: p}
	var err error
	if p.child, err = child.Start(command, stderr); err != nil {
		err = problem.BadInput.Errorf("the server cannot be started: %w", err)
		p.cancel(err)
		return s, err
	}
	go p.write()
	go p.read()
	return s, nil
}

// Wait returns the exit status of a server from [Start], once all that it wrote has been handed out.
func (s *Server) Wait() int {
	<-s.process.ctx.Done()
	if s.process.child == nil {
		return int(problem.BadInput)
	}
	return s.process.child.Wait()
}

// IsLocal reports whether s is from [Start]. Such a program may ignore a request that it does not expect, or exit.
func (s *Server) IsLocal() bool { return s.process != nil }

// IsClosed reports whether a server from [Start] has been closed, and so did not end by itself.
func (s *Server) IsClosed() bool { return s.process.isClosed.Load() }

func (p *process) stop() {
	if p.child != nil {
		p.closingOnce.Do(func() { close(p.closing) })
		p.child.Stop()
	}
}

func (p *process) write() {
	defer p.child.Stdin.Close()
	for {
		select {
		case line := <-p.lines:
			// If the program has closed its input, its exit or its silence will say so.
			_, _ = io.WriteString(p.child.Stdin, line)
		case <-p.closing:
			if len(p.lines) == 0 {
				return
			}
		}
	}
}

func (p *process) read() {
	defer p.child.Stdout.Close()
	lines := wire.NewLineReader(p.child.Stdout)
	for {
		line, err := lines.Next()
		if long, ok := errors.AsType[*wire.ParseError](err); ok {
			p.fail(long.Guess.Messages[0].ID, refusedAnswer(long.Err))
			continue
		}
		if err != nil {
			break
		}
		p.route(p.ctx, line, nil)
	}
	p.stop()
	p.cancel(fmt.Errorf("the server has exited with status %d", p.child.Wait()))
}

func (p *process) send(ctx context.Context, r Request) (*Reply, error) {
	if err := context.Cause(p.ctx); err != nil {
		return nil, err
	}
	if r.Method == http.MethodGet {
		return p.replyFrom(ctx, p.ctx, p.listen()), nil
	}
	w := p.await(r.Packet)
	if err := p.enqueue(ctx, r.Packet); err != nil {
		if w != nil {
			p.leave(w)
		}
		return nil, err
	}
	if w == nil {
		return emptyReply(http.StatusAccepted), nil
	}
	reply := p.replyFrom(ctx, p.ctx, w)
	// In the era without sessions, hanging up cancels a request. Over stdio that has to be said.
	if request := r.Packet.Messages[0]; request.Version() != "" {
		reply.close = func() {
			if wasOpen := p.leave(w); wasOpen {
				go p.abandon(request)
			}
		}
	}
	return reply, nil
}

func (p *process) abandon(request wire.Message) {
	cancellation := wire.Request(jsondoc.Absent, wire.Cancelled, jsondoc.Absent.Set("requestId", request.ID))
	_ = p.enqueue(p.ctx, wire.Single(cancellation)) // it fails only once the program has exited
}

func (p *process) enqueue(ctx context.Context, packet wire.Packet) error {
	select {
	case p.lines <- packet.String() + "\n":
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-p.ctx.Done():
		return context.Cause(p.ctx)
	}
}
