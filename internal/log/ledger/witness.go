package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/transparency-dev/tessera"
	"golang.org/x/mod/sumdb/note"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
)

const (
	// witnessInterval is the least time between two requests to a witness.
	witnessInterval = 500 * time.Millisecond
	// republishInterval renews the cosignatures of a log that does not grow.
	republishInterval = 10 * time.Minute
)

// witnesses lets Tessera gather cosignatures while [tlog.Policy] judges the
// quorum: Tessera's own policies can count one key twice. It also carries
// Tessera's requests, since Tessera tells only its own logger why one failed.
type witnesses struct {
	policy *tlog.Policy
	client *http.Client
	list   []*witness

	// working says that a quorum was met, and that no append has missed one since.
	working atomic.Bool

	mu sync.Mutex // for each failure
}

type witness struct {
	name string
	tessera.Witness
	failure error // of the last request
}

func newWitnesses(p *tlog.Policy, client *http.Client) (*witnesses, error) {
	ws := &witnesses{policy: p, client: client}
	for _, w := range p.Witnesses() {
		if w.URL == "" {
			noURL := problem.Unavailable.Errorf("has no URL in the policy")
			ws.list = append(ws.list, &witness{name: w.Name, failure: noURL})
			continue
		}
		u, err := url.Parse(w.URL)
		if err != nil {
			return nil, fmt.Errorf("witness %s: %w", w.Name, err)
		}
		endpoint, err := tessera.NewWitness(w.Key, u)
		if err != nil {
			return nil, fmt.Errorf("witness %s: %w", w.Name, err)
		}
		if other := ws.at(endpoint.URL); other != nil {
			return nil, problem.BadInput.Errorf("the witnesses %s and %s have the same URL", other.name, w.Name)
		}
		ws.list = append(ws.list, &witness{name: w.Name, Witness: endpoint})
	}
	if ws.needed() && len(ws.Endpoints()) == 0 {
		return nil, problem.BadInput.Errorf("the log policy asks for witnesses, but gives the URL of none").
			WithHint(`write "witness NAME VKEY URL"`)
	}
	return ws, nil
}

func (ws *witnesses) needed() bool { return !ws.policy.Satisfied(nil) }

func (ws *witnesses) at(url string) *witness {
	if i := slices.IndexFunc(ws.list, func(w *witness) bool { return w.URL == url }); i >= 0 {
		return ws.list[i]
	}
	return nil
}

func (ws *witnesses) configure(opts *tessera.AppendOptions, timeout time.Duration) {
	if !ws.needed() {
		opts.WithCheckpointRepublishInterval(0) // it would be the same bytes, less any cosignatures
		return
	}
	opts.WithWitnesses(tessera.NewWitnessGroup(1, ws), &tessera.WitnessOptions{Timeout: timeout}).
		WithCheckpointInterval(max(opts.CheckpointInterval(), witnessInterval)).
		WithCheckpointRepublishInterval(republishInterval)
}

// Satisfied and Endpoints make ws a member of a [tessera.WitnessGroup].
func (ws *witnesses) Satisfied(signed []byte) bool {
	met := ws.policy.Satisfied(signed)
	if met {
		ws.working.Store(true)
	}
	return met
}

func (ws *witnesses) Endpoints() map[string]note.Verifier {
	endpoints := map[string]note.Verifier{}
	for _, w := range ws.list {
		if w.URL != "" {
			endpoints[w.URL] = w.Key
		}
	}
	return endpoints
}

func (ws *witnesses) httpClient() *http.Client { return &http.Client{Transport: ws} }

// RoundTrip makes one of Tessera's requests within our limits, and notes how it went.
func (ws *witnesses) RoundTrip(req *http.Request) (*http.Response, error) {
	defer req.Body.Close()
	w := ws.at(req.URL.String())
	if w == nil {
		return nil, fmt.Errorf("%s is no witness", req.URL)
	}
	sent, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	answer, resp, err := fetch.Get(req.Context(), ws.client, fetch.Request{
		URL: w.URL, Method: req.Method, Body: sent, Limit: limit.Proof, AnyStatus: true, SameOrigin: true, Typed: true,
	})
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if err != nil {
		w.failure = problem.Unavailable.Errorf("cannot be reached: %w", err)
		return nil, err
	}
	w.failure = w.judge(sent, resp, answer)
	body := io.NopCloser(bytes.NewReader(answer))
	return &http.Response{StatusCode: resp.Status, Header: resp.Header, Body: body}, nil
}

// judge reads an answer as c2sp.org/tlog-witness has it.
func (w *witness) judge(sent []byte, resp *fetch.Response, answer []byte) error {
	switch resp.Status {
	case http.StatusOK:
		_, checkpoint, _ := bytes.Cut(sent, []byte("\n\n"))
		if _, err := note.Open(slices.Concat(checkpoint, answer), note.VerifierList(w.Key)); err != nil {
			return problem.Unavailable.Errorf("answered with no cosignature by its key in the policy")
		}
		return nil
	case http.StatusConflict, http.StatusUnprocessableEntity:
		// Tessera asks again at once if the size is one that this log has had.
		if resp.Header.Get("Content-Type") == "text/x.tlog.size" {
			size := text.Shorten(strings.TrimSpace(string(answer)), 20)
			return problem.Refused.Errorf("refuses a log that shrank: it has cosigned %s leaves", size)
		}
		return problem.Refused.Errorf("refuses a fork: it has cosigned another history of this log")
	case http.StatusNotFound, http.StatusForbidden:
		return problem.Unavailable.Errorf("does not know this log or its key (status %d)", resp.Status)
	}
	return problem.Unavailable.Errorf("answered with %w", &fetch.StatusError{Status: resp.Status})
}

// failure names the witnesses whose last request failed, or is nil.
func (ws *witnesses) failure() error {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	kind, hint := problem.Unavailable, "append again once the witnesses answer; the release will not be logged twice"
	var each []string
	for _, w := range ws.list {
		if w.failure == nil {
			continue
		}
		each = append(each, fmt.Sprintf("witness %s %v", w.name, w.failure))
		if problem.KindOf(w.failure) == problem.Refused {
			kind = problem.Refused
			hint = "this copy of the log is not the newest; restore the one that the witness saw"
		}
	}
	if len(each) == 0 || !ws.needed() {
		return nil
	}
	return kind.Errorf("%w: %s", ErrNoQuorum, strings.Join(each, "; ")).WithHint("%s", hint)
}

// missedQuorum is failure, unless enough of the other witnesses did cosign.
func (ws *witnesses) missedQuorum() error {
	if ws.working.Load() {
		return nil
	}
	return ws.failure()
}

// ErrNoQuorum is wrapped by the error for a leaf that is in the log, but under
// no checkpoint yet for want of cosignatures.
var ErrNoQuorum = errors.New("no checkpoint was published for want of cosignatures")
