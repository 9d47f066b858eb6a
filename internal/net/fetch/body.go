package fetch

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/net/stall"
)

const (
	chunkSize = 32 << 10
	// sniffSize is as much as [http.DetectContentType] reads.
	sniffSize = 512
)

// A callerError is no fault of the server's, so no other caller gets to see it.
type callerError struct{ error }

// A wire is a body as it was sent. It stays compressed until it is known to be
// within its limit, so a host takes only as much memory as it sends bytes.
type wire struct {
	chunks  [][]byte
	length  int64
	gzipped bool
}

func (w *wire) add(p []byte) {
	w.length += int64(len(p))
	if last := len(w.chunks) - 1; last >= 0 && len(w.chunks[last])+len(p) <= chunkSize/4 {
		w.chunks[last] = append(w.chunks[last], p...)
		return
	}
	w.chunks = append(w.chunks, bytes.Clone(p))
}

func (w *wire) open() (io.Reader, error) {
	chunks := net.Buffers(slices.Clone(w.chunks)) // reading uses the list up
	return decompress(&chunks, w.gzipped)
}

// expand returns the first size bytes of the body, in a slice of the caller's own.
func (w *wire) expand(size int64) ([]byte, error) {
	r, err := w.open()
	if err != nil {
		return nil, err
	}
	body := make([]byte, size)
	_, err = io.ReadFull(r, body)
	return body, err
}

func (w *wire) copyTo(to io.Writer, size int64) error {
	r, err := w.open()
	if err != nil {
		return err
	}
	_, err = io.CopyN(to, r, size)
	return err
}

func isGzipped(header http.Header) bool {
	return strings.EqualFold(header.Get("Content-Encoding"), "gzip")
}

func decompress(r io.Reader, gzipped bool) (io.Reader, error) {
	if !gzipped {
		return r, nil
	}
	inflated, err := gzip.NewReader(r)
	if errors.Is(err, io.EOF) {
		return http.NoBody, nil
	}
	return inflated, err
}

var copyBuffers = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// receive reads a response into a, as far as the call has a use for it.
func (c *call) receive(resp *http.Response, dog *stall.Watchdog, a *answer) error {
	a.Response = Response{URL: c.URL, Status: resp.StatusCode, Header: resp.Header, Local: resp.Proto == localProto}
	if resp.Request != nil {
		a.URL = resp.Request.URL.String()
	}
	if a.Status != http.StatusOK && !c.AnyStatus {
		return nil
	}
	if c.summary != nil && c.summary.Size > 0 {
		return c.useSummary(a)
	}
	gzipped := isGzipped(resp.Header)
	if gzipped {
		resp.Header.Del("Content-Encoding")
		resp.Header.Del("Content-Length")
	} else if resp.ContentLength > c.Limit.Max && !c.Truncate {
		a.size = resp.ContentLength
		if c.sniffsExcess {
			start, _ := io.ReadAll(io.LimitReader(dog.Reader(resp.Body), sniffSize)) // it is refused in any case
			a.HTML = isHTML(start, a.Header)
		}
		return nil
	}
	if c.stream == nil || c.shared && !a.Local {
		a.body = &wire{gzipped: gzipped}
	}
	body, err := decompress(&recorder{call: c, answer: a, from: resp.Body}, gzipped)
	if err != nil {
		return err
	}

	// One byte past the limit shows that there is more.
	most := c.Limit.Max + 1
	if c.Truncate {
		most = c.Limit.Max
	}
	buffer := copyBuffers.Get().(*[chunkSize]byte)
	defer copyBuffers.Put(buffer)
	to := &sink{call: c, answer: a}
	if _, err := io.CopyBuffer(to, io.LimitReader(dog.Reader(body), most), buffer[:]); err != nil {
		a.body = nil
		return err
	}
	a.complete = a.size < most
	if !a.complete && c.sniffsExcess && len(to.start) < sniffSize {
		more, _ := io.ReadAll(io.LimitReader(dog.Reader(body), sniffSize)) // it is refused in any case
		to.start = append(to.start, more...)
	}
	a.HTML = isHTML(to.start, a.Header)
	c.streamed = c.stream != nil
	if c.hasher != nil && a.complete {
		a.digest = c.hasher.Digest()
	}
	if a.size > c.Limit.Max {
		a.body = nil
	}
	if c.summary != nil {
		*c.summary = summary{a.size, a.digest, a.HTML}
	}
	return nil
}

// A recorder keeps what is read from a server, as far as memory allows.
type recorder struct {
	*call
	answer *answer
	from   io.Reader
	read   int64
}

func (r *recorder) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.read += int64(n)
	// Compression adds little even at its worst, but a stream can be padded without end.
	if r.read > r.Limit.Max+r.Limit.Max/8+2*chunkSize {
		return 0, callerError{r.Limit.Exceeded()}
	}
	if r.answer.body == nil {
		return n, err
	}
	refusal := r.reserve(int64(n))
	switch {
	case refusal == nil:
		r.answer.body.add(p[:n])
	case r.stream != nil:
		r.answer.body = nil // it was being kept only for the memo
		r.releaseBody()
	default:
		return 0, callerError{refusal}
	}
	return n, err
}

// reserve counts the n bytes that were just read against the memory of the run.
func (r *recorder) reserve(n int64) error {
	if r.read <= smallBody || r.stream == nil && !r.countsBody {
		return nil
	}
	// A later call that wants the bytes must ask again, if the archive is to have them.
	if r.stream != nil && r.read > limit.RememberedBody.Max || r.summary.isSummed(r.read) {
		return limit.RememberedBody.Exceeded()
	}
	if err := r.run.spend(r.bodyResource(), n); err != nil {
		return err
	}
	r.reserved += n
	return nil
}

// releaseBody gives back what [recorder.reserve] counted.
func (c *call) releaseBody() {
	c.run.refund(c.bodyResource(), c.reserved)
	c.reserved = 0
}

func (c *call) bodyResource() resource {
	if c.stream != nil {
		return memoBytes
	}
	return manifestBytes
}

// A sink counts a decompressed body, and passes it on to the caller's stream.
type sink struct {
	*call
	answer *answer
	start  []byte
}

func (s *sink) Write(p []byte) (int, error) {
	s.start = append(s.start, p[:min(len(p), sniffSize-len(s.start))]...)
	s.answer.size += int64(len(p))
	s.answer.commas += int64(bytes.Count(p, []byte(",")))
	if err := s.run.spend(fetchedBytes, int64(len(p))); err != nil {
		return 0, callerError{err}
	}
	if s.stream == nil {
		return len(p), nil
	}
	if _, err := s.stream.Write(p); err != nil {
		return 0, callerError{err}
	}
	return len(p), nil
}

// isHTML judges a body by its start. Its type alone does not make it a page,
// since many hosts give that type to any file whose ending they do not know.
func isHTML(start []byte, header http.Header) bool {
	start = bytes.TrimLeft(start, "\ufeff \t\r\n")
	if !bytes.HasPrefix(start, []byte("<")) {
		return false
	}
	return strings.HasPrefix(http.DetectContentType(start), "text/html") || isTypedHTML(header)
}

func isTypedHTML(header http.Header) bool {
	return strings.Contains(strings.ToLower(header.Get("Content-Type")), "html")
}
