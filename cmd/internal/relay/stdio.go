package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// drainTime is how long requests may still take once the client has closed its
// end. A client wants a prompt exit, but a shell's pipe wants its answers.
const drainTime = 3 * time.Second

// Serve serves one client over stdio, a message to a line, until in ends or ctx
// does. It writes nothing but protocol to out. Call it once for a Relay.
func (r *Relay) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	r.hasOneClient.Store(true)
	p := &pipe{
		relay:    r,
		out:      out,
		pending:  map[string]*job{},
		params:   map[string][]wire.Param{},
		requests: make(chan struct{}, limit.ClientRequests.Max),
		others:   make(chan struct{}, limit.ClientRequests.Max),
		greeting: make(chan struct{}, 1),
	}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	defer p.cancel(nil)
	defer r.listeners.add(&listener{conversation: everyConversation, tell: p.announce})()

	r.current() // a local server starts now, as it would without the relay

	// A read cannot be interrupted, so it is left behind if ctx ends first.
	readErr := make(chan error, 1)
	go func() { readErr <- p.read(in) }()
	var err error
	select {
	case err = <-readErr:
		p.drain()
	case <-r.opts.Done:
		p.drain()
	case <-p.ctx.Done():
		err = context.Cause(p.ctx)
	}
	p.mu.Lock() // so that no job starts from now on
	p.cancel(errClosing)
	p.mu.Unlock()
	p.awaitJobs(time.Second) // each call that was cut short is still recorded
	p.endSession()
	return err
}

// A pipe is the connection to one client over stdio. Towards the server it does
// what an HTTP client would: it holds the session, and sets the headers.
type pipe struct {
	relay  *Relay
	ctx    context.Context
	cancel context.CancelCauseFunc

	writing sync.Mutex
	out     io.Writer

	// requests and others hold a token for each packet in flight. They are apart
	// so that a client at its limit can still cancel, and answer the server.
	requests, others chan struct{}
	jobs             sync.WaitGroup

	// Only the goroutine that reads uses these. Each channel is closed once the
	// latest such message has been sent.
	lastHandshake, lastNotification, lastRequest chan struct{}
	overloaded                                   bool

	mu sync.Mutex
	// pending holds the job of each unanswered request, by the key of its id.
	pending map[string]*job
	// params holds, for each listed tool, the arguments that go in headers.
	params map[string][]wire.Param
	sessionState
	// greeting is held while a session is being started again.
	greeting chan struct{}
}

// A job is one packet from the client, on its way.
type job struct {
	packet wire.Packet
	ctx    context.Context
	cancel context.CancelFunc
	// handOver, if set, lets the next request follow this one.
	handOver func()

	// These are guarded by the pipe's mutex.
	unanswered int
	responses  []wire.Message // held back until a batch is complete
	// acknowledged says that the job is a subscription that the server has accepted.
	acknowledged bool
}

func (j *job) first() wire.Message { return j.packet.Messages[0] }

func (p *pipe) read(in io.Reader) error {
	lines := wire.NewLineReader(in)
	for p.ctx.Err() == nil {
		line, err := lines.Next()
		if long, ok := errors.AsType[*wire.ParseError](err); ok {
			p.write(failureOf(invalid(long.Err)).answers(long.Guess))
			continue
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		packet, err := parse(line)
		if err == nil {
			err = p.start(packet)
		}
		if err != nil {
			p.write(failureOf(err).answers(packet))
		}
		// The next read blocks this thread in the kernel. Let the job run on it
		// first, or the job would wait for another thread to wake.
		runtime.Gosched()
	}
	return nil
}

// start sends a packet on its way, behind those that must come before it.
func (p *pipe) start(packet wire.Packet) error {
	j := &job{packet: packet}
	j.ctx, j.cancel = context.WithCancel(p.ctx)
	release, err := p.accept(j)
	if err != nil {
		j.cancel()
		return err
	}
	abandoned, forward := p.applyCancellation(j.first())

	// A client need not wait for the answer to initialize before it goes on, but
	// the server must see the handshake first. A response never waits: the
	// handshake may be waiting for it.
	var before []chan struct{}
	sent := make(chan struct{})
	switch m := j.first(); {
	case m.IsResponse():
	case m.Method == wire.Initialize, m.Method == wire.Initialized:
		before = append(before, p.lastHandshake)
		p.lastHandshake = sent
	case m.IsRequest() && p.relay.current().Command != nil:
		// A local server reads one stream, and may rely on its order.
		before = append(before, p.lastHandshake, p.lastRequest)
		handedOver := make(chan struct{})
		p.lastRequest, j.handOver = handedOver, sync.OnceFunc(func() { close(handedOver) })
	case m.IsRequest():
		before = append(before, p.lastHandshake)
	default:
		before = append(before, p.lastHandshake, p.lastNotification)
		p.lastNotification = sent
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return nil
	}
	p.jobs.Go(func() {
		defer release()
		defer j.cancel()
		defer close(sent)
		for _, earlier := range before {
			if earlier != nil {
				<-earlier // it ends with the pipe at the latest
			}
		}
		if forward || packet.Batch {
			p.run(j)
		}
		if abandoned != nil {
			abandoned.cancel()
		}
	})
	return nil
}

// accept gives a job its place among those in flight, and records its requests.
func (p *pipe) accept(j *job) (release func(), err error) {
	var keys []string
	for _, m := range j.packet.Messages {
		if m.IsRequest() {
			keys = append(keys, wire.Key(m.ID))
		}
	}
	if len(keys) == 0 {
		p.others <- struct{}{} // each of these ends within the timeout
		return func() { <-p.others }, nil
	}
	if !p.acquire() {
		return nil, tooBusy(limit.ClientRequests)
	}
	release = func() { <-p.requests }

	p.mu.Lock()
	defer p.mu.Unlock()
	for i, key := range keys {
		if p.pending[key] == nil {
			p.pending[key] = j
			continue
		}
		for _, added := range keys[:i] {
			delete(p.pending, added)
		}
		release()
		return nil, invalid(errors.New("the id belongs to a request that is still in flight"))
	}
	j.unanswered = len(keys)
	return release, nil
}

// acquire takes a place for a request. A burst waits for one to come free, but
// if the server is stuck the rest are refused at once.
func (p *pipe) acquire() bool {
	select {
	case p.requests <- struct{}{}:
		p.overloaded = false
		return true
	default:
	}
	if p.overloaded {
		return false
	}
	select {
	case p.requests <- struct{}{}:
		return true
	case <-time.After(time.Second):
		p.overloaded = true
		return false
	}
}

// applyCancellation drops the request that m cancels, if m is a cancellation. It
// returns the job to end once m is sent, and whether to send m at all.
func (p *pipe) applyCancellation(m wire.Message) (abandoned *job, forward bool) {
	if m.Method != wire.Cancelled {
		return nil, true
	}
	key := wire.Key(m.Params.Get("requestId"))
	p.mu.Lock()
	j := p.pending[key]
	// Without sessions, a request is cancelled by hanging up.
	forward = p.initializeParams != jsondoc.Absent && (j == nil || j.first().Version() == "")
	p.mu.Unlock()
	if j == nil || !p.finishRequest(j, key, nil) {
		return nil, forward
	}
	return j, forward
}

// finishRequest ends the wait for one request of a job, with a response or with
// none. It reports whether the job is now complete.
func (p *pipe) finishRequest(j *job, key string, response *wire.Message) (complete bool) {
	p.mu.Lock()
	if p.pending[key] != j {
		p.mu.Unlock()
		return false // it was cancelled, or has been answered
	}
	delete(p.pending, key)
	if response != nil {
		j.responses = append(j.responses, *response)
	}
	j.unanswered--
	complete = j.unanswered == 0
	p.mu.Unlock()

	if complete && len(j.responses) > 0 {
		p.write(wire.Packet{Messages: j.responses, Batch: j.packet.Batch})
	}
	return complete
}

// deliver passes on a message that came on the stream of a job, or of none.
func (p *pipe) deliver(from *job, m wire.Message) {
	if !m.IsResponse() {
		p.write(wire.Single(m))
		return
	}
	key := wire.Key(m.ID)
	p.mu.Lock()
	j := p.pending[key]
	p.mu.Unlock()
	// A response that nobody waits for is dropped.
	if j != nil && p.finishRequest(j, key, &m) && j != from {
		j.cancel()
	}
}

func (p *pipe) write(packet wire.Packet) {
	p.writing.Lock()
	defer p.writing.Unlock()
	if _, err := io.WriteString(p.out, packet.String()+"\n"); err != nil {
		p.cancel(fmt.Errorf("the client has stopped reading: %w", err))
	}
}

// drain lets the requests in flight finish, and then gives the rest an error.
func (p *pipe) drain() {
	p.mu.Lock()
	for _, j := range p.pending {
		if j.first().Method == wire.Listen {
			j.cancel()
		}
	}
	p.mu.Unlock()

	timer := time.AfterFunc(drainTime, func() { p.cancel(errClosing) })
	defer timer.Stop()
	p.awaitJobs(drainTime + time.Second)
}

// awaitJobs waits for longest at most, since the client may not read their errors.
func (p *pipe) awaitJobs(longest time.Duration) {
	drained := make(chan struct{})
	go func() {
		p.jobs.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(longest):
	}
}
