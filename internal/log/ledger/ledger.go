// Package ledger writes a log. It admits manifests, appends their leaves through
// Tessera, and keeps Tessera from signing anything that would fork the log.
// Package tlog/store is its public face, and ardlog gives it other storage.
//
// An append goes through four steps:
//
//  1. Look the manifest up in the index, and verify it (admit.go).
//  2. Store its blobs.
//  3. Under the storage's lock, look again and add the leaf (commit.go).
//  4. Wait for a checkpoint, and verify the leaf's proof under it.
package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/sync/semaphore"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

const pollInterval = time.Millisecond

var (
	// ErrNoLog is wrapped by the error for storage that holds no log.
	ErrNoLog = errors.New("holds no log")
	// ErrExists is wrapped by the error for starting a log where there is one.
	ErrExists = errors.New("already holds a log")
	// ErrClosed is the error for using a log after Close.
	ErrClosed error = problem.Unavailable.Errorf("the log is shutting down")
)

// Options configure a [Log]. Package tlog/store documents Witnesses and Verify.
type Options struct {
	Key       *logkey.Key
	Witnesses *tlog.Policy
	Verify    verify.Options
	// Readers, if set, is what the caller's own readers believe. [Open] refuses a
	// key that is none of its logs, since those readers would refuse every proof.
	Readers *tlog.Policy
	// Progress, if set, is called while a lost index is rebuilt from the leaves.
	Progress func(done, total int)
}

// A Log is an open log. It is safe for concurrent use.
type Log struct {
	opts     Options
	backend  Backend
	gatherer evidence.Gatherer
	// policy is the log's key and its witnesses.
	policy    *tlog.Policy
	guard     *guard
	witnesses *witnesses
	// awaitTimeout is how long an append waits for its checkpoint. It is shorter than a
	// remote client's timeout, so that the client hears the reason.
	awaitTimeout time.Duration

	add     tessera.AddFn
	tessera tessera.LogReader

	index index
	// indexed counts the records of the index that are known to be right. It changes under the lock.
	indexed atomic.Uint64
	// turn lets one goroutine at a time ask for the storage's lock.
	turn *semaphore.Weighted
	// probing lets one probe of the storage run at a time.
	probing sync.Mutex
	// lastDated caches the newest release's date, so that a burst from one host reads its blob once.
	lastDated atomic.Pointer[dated]

	queue   chan *request
	closing chan struct{}
	work    sync.WaitGroup
	stop    context.CancelFunc
	close   func() error
}

// Open opens the log in b. If the key, the witnesses or the stored state do not fit the
// published checkpoint it refuses, and has changed nothing.
func Open(ctx context.Context, b Backend, opts Options) (*Log, error) {
	l, err := newLog(b, opts)
	if err != nil {
		return nil, err
	}
	c, err := l.guard.check(ctx)
	if err != nil {
		return nil, err
	}
	if opts.Readers != nil {
		if _, err := opts.Readers.WithoutWitnesses().Open(c.Signed); err != nil {
			return nil, problem.BadInput.Errorf("%s is not the public key of this log", option.Log).
				WithHint("that is %s", opts.Key.VKey)
		}
	}
	if opts.Witnesses == nil && bytes.Count(c.Signed, []byte("\n— ")) > 1 {
		return nil, problem.BadInput.
			Errorf("the checkpoint in %s is cosigned, and without a policy the next would not be", b).
			WithHint(`name the witnesses with %s; to do without them, give a policy with "quorum none"`,
				option.Witnesses)
	}
	l.index.file, err = b.OpenIndex()
	if err != nil {
		return nil, l.storageError(err)
	}
	// The log works without this file, and a full disk is reported by the append.
	_ = b.PutVKey(opts.Key.VKey)
	if !l.policy.Satisfied(c.Signed) {
		b.ExpireCheckpoint()
	}
	running, err := l.start(ctx)
	if err == nil {
		err = l.locked(ctx, func() error { return l.catchUp(ctx) })
	}
	if err != nil {
		return nil, errors.Join(l.storageError(err), l.Close())
	}
	l.work.Go(func() { l.commitLoop(running) })
	return l, nil
}

func newLog(b Backend, opts Options) (*Log, error) {
	if opts.Verify.Now == nil {
		opts.Verify.Now = time.Now
	}
	if opts.Witnesses == nil {
		opts.Witnesses = new(tlog.Policy)
	}
	if _, err := verify.New(opts.Verify); err != nil {
		return nil, err
	}
	l := &Log{
		opts:         opts,
		backend:      b,
		gatherer:     evidence.NewGatherer(opts.Verify),
		awaitTimeout: fetch.Timeout(opts.Verify.HTTPClient) * 2 / 3,
		turn:         semaphore.NewWeighted(1),
		queue:        make(chan *request),
		closing:      make(chan struct{}),
		stop:         func() {},
	}
	l.close = sync.OnceValue(l.shutDown)
	var err error
	l.guard, err = newGuard(b, opts.Key)
	if err != nil {
		return nil, err
	}
	l.policy, err = opts.Witnesses.WithLog(opts.Key.VKey)
	if err != nil {
		return nil, err
	}
	l.witnesses, err = newWitnesses(l.policy, opts.Verify.HTTPClient)
	return l, err
}

// start starts Tessera, which runs until Close.
func (l *Log) start(ctx context.Context) (running context.Context, err error) {
	running, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, l.stop)()
	opts := tessera.NewAppendOptions().WithCheckpointSigner(l.guard).WithBatching(maxBatch, time.Millisecond)
	driver, err := l.backend.Driver(running, l.witnesses.httpClient(), opts)
	if err != nil {
		return nil, err
	}
	if !l.guard.first { // to the S3 driver, the first checkpoint is one that is republished
		l.witnesses.configure(opts, l.awaitTimeout/2)
	}
	appender, _, reader, err := tessera.NewAppender(running, driver, opts)
	if err != nil {
		return nil, err
	}
	l.add, l.tessera = appender.Add, reader
	return running, nil
}

// Init starts an empty log in b. Its first checkpoint has no cosignatures.
func Init(ctx context.Context, b Backend, key *logkey.Key) error {
	l, err := newLog(b, Options{Key: key})
	if err != nil {
		return err
	}
	if err := checkEmpty(ctx, b); err != nil {
		return err
	}
	l.guard.first = true
	return l.locked(ctx, func() error {
		if err := checkEmpty(ctx, b); err != nil {
			return err
		}
		defer l.Close()
		if _, err := l.start(ctx); err != nil {
			return l.storageError(err)
		}
		if _, err := l.await(ctx, 0); err != nil {
			return err
		}
		// The log has begun, and must keep its key whatever becomes of this file.
		_ = b.PutVKey(key.VKey)
		return nil
	})
}

// checkEmpty accepts what an interrupted Init left, and no other part of a log.
func checkEmpty(ctx context.Context, b Backend) error {
	exists := problem.BadInput.Errorf("%s %w", b, ErrExists).
		WithHint("append to that log, or start the new one elsewhere")
	for _, path := range []string{layout.CheckpointPath, layout.EntriesPath(0, 0), layout.EntriesPath(0, 1)} {
		r, err := b.Open(ctx, path)
		if err == nil {
			_ = r.Close() // only read
			return exists
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return problem.Unavailable.Errorf("%s: %w", b, err)
		}
	}
	t, err := b.Tree(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && t.Size > 0 {
		return exists
	}
	return err
}

// Close lets the appends that have been queued finish, and stops the log.
func (l *Log) Close() error { return l.close() }

func (l *Log) closed() bool {
	select {
	case <-l.closing:
		return true
	default:
		return false
	}
}

func (l *Log) shutDown() error {
	close(l.closing)
	finished := make(chan struct{})
	go func() {
		l.work.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-time.After(2 * l.awaitTimeout): // storage that hangs
	}
	l.stop()
	l.guard.retire()
	if l.index.file == nil {
		return nil
	}
	return l.index.file.Close()
}

// locked runs do while no other goroutine or process can append.
func (l *Log) locked(ctx context.Context, do func() error) error {
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.turn.Release(1)
	unlock, err := l.backend.Lock(ctx)
	if err != nil {
		return l.storageError(err)
	}
	defer unlock()
	return do()
}

// A StorageError is a fault of the log's own, and not of the manifest at hand.
// Its text may name files and servers, which are not for a remote client.
type StorageError struct{ err error }

func (e *StorageError) Error() string { return e.err.Error() }
func (e *StorageError) Unwrap() error { return e.err }

// storageError marks err as a [StorageError]. One that has no kind yet is Unavailable.
func (l *Log) storageError(err error) error {
	if _, marked := errors.AsType[*StorageError](err); marked || err == nil {
		return err
	}
	if _, hasKind := errors.AsType[*problem.Error](err); hasKind {
		return &StorageError{fmt.Errorf("%s: %w", l.backend, err)}
	}
	return &StorageError{problem.Unavailable.Errorf("the log in %s cannot be written: %w", l.backend, err).
		WithHint("see that its storage is reachable, writable and not full; " +
			"then try again, which never logs a release twice")}
}

// poll calls try until try is done or fails. The pause starts at interval, and
// grows with the wait.
func poll(ctx context.Context, interval time.Duration, try func() (done bool, err error)) error {
	start := time.Now()
	for {
		done, err := try()
		if done || err != nil {
			return err
		}
		select {
		case <-time.After(min(interval+time.Since(start)/20, 50*time.Millisecond)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
