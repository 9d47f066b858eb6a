package logapi

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/log/ledger"
)

// add checks the cheapest things first: the client's rate, the load, the size,
// the host. Only then does the log make a request or verify a signature.
func (h *handler) add(w http.ResponseWriter, r *http.Request) error {
	if err := h.clients.allow(h.client(r), "this client has sent too many requests", time.Now()); err != nil {
		return err
	}
	bound := limit.Size{Name: limit.LogRequest.Name, Max: h.MaxBody}
	tooLarge := &statusError{status: http.StatusRequestEntityTooLarge, error: bound.Exceeded()}
	if r.ContentLength > bound.Max {
		return tooLarge
	}
	body := &chargedReader{r: http.MaxBytesReader(w, r.Body, bound.Max), memory: h.memory}
	defer func() { body.refund(body.paid) }()
	if !body.pay(requestCharge) {
		return errBusy
	}
	s, err := readSubmission(r.Header.Get("Content-Type"), body)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge
	}
	if err != nil {
		return err
	}
	turn := &turn{handler: h, body: body, isHeavy: len(s.Manifest.Text()) > heavyBytes}
	defer turn.end()
	s.Accept = h.accept
	s.Wait = turn.wait
	s.Charge = func(host string) error {
		return h.hosts.allow(host, host+" has logged too many releases", time.Now())
	}
	receipt, err := h.log.Append(r.Context(), s)
	if err != nil {
		return err
	}
	outcome := existing
	if receipt.Added {
		outcome = added
	} else if receipt.Superseded {
		outcome = superseded
	}
	h.Logger.InfoContext(r.Context(), "release", "outcome", outcome, "index", receipt.Index,
		"host", receipt.Leaf.Host, "manifest", receipt.Leaf.Manifest, "client", h.client(r))
	w.Header().Set(outcomeHeader, outcome)
	_, _ = w.Write(receipt.Proof) // a client that is gone will ask again
	return nil
}

func (h *handler) accept(host string) error {
	if slices.Contains(h.Accept, host) || slices.Contains(h.Accept, "*") {
		return nil
	}
	refusal := problem.Refused.Errorf("this log does not accept releases of %s", host).
		WithHint("its operator can add the domain with %s", option.Accept)
	return &statusError{status: http.StatusForbidden, error: refusal}
}

// client names whose rate a request counts against: its address or, since one
// party commonly holds a whole one, its IPv6 /64.
func (h *handler) client(r *http.Request) string {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	addr := peer.Addr()
	if values := strings.Join(r.Header.Values(h.ClientHeader), ","); values != "" {
		// Only the last is the proxy's word; the rest are the client's.
		last := values[strings.LastIndex(values, ",")+1:]
		if forwarded, err := netip.ParseAddr(strings.TrimSpace(last)); err == nil {
			addr = forwarded
		}
	}
	addr = addr.Unmap()
	if addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().String()
	}
	return addr.String()
}

// readSubmission reads a bare manifest, or a form of it and its artifacts.
func readSubmission(contentType string, body io.Reader) (s ledger.Submission, err error) {
	var manifest []byte
	if mediaType, params, _ := mime.ParseMediaType(contentType); mediaType == "multipart/form-data" {
		manifest, s.Artifacts, err = readForm(multipart.NewReader(body, params["boundary"]))
	} else {
		manifest, err = limit.Manifest.ReadAll(body)
	}
	if err != nil {
		return s, fmt.Errorf("the request's body: %w", err)
	}
	s.Manifest, err = catalog.Parse(manifest)
	if err != nil {
		return s, fmt.Errorf("the manifest: %w", err)
	}
	return s, nil
}

func readForm(form *multipart.Reader) (manifest []byte, artifacts [][]byte, err error) {
	for {
		part, err := form.NextRawPart()
		switch {
		case err == io.EOF && manifest != nil: //nolint:errorlint // a wrapped EOF is a form cut short
			return manifest, artifacts, nil
		case errors.Is(err, io.EOF):
			return nil, nil, fmt.Errorf("it is cut short, or has no part named %q", manifestPart)
		case err != nil:
			return nil, nil, err
		case part.FormName() == manifestPart && manifest == nil:
			manifest, err = limit.Manifest.ReadAll(part)
		case part.FormName() == artifactPart:
			var artifact []byte
			artifact, err = limit.LogArtifact.ReadAll(part)
			artifacts = append(artifacts, slices.Clone(artifact)) // without the spare room
		default:
			err = fmt.Errorf("a form has one part named %q, and any number named %q", manifestPart, artifactPart)
		}
		if err != nil {
			return nil, nil, err
		}
	}
}
