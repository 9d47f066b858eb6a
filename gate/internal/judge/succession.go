package judge

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
)

// A succession is the evidence on a snapshot whose key is new to the state or the lock.
type succession struct {
	// log is the key of the known log that holds the snapshot, or "".
	log string
	// outage says why it cannot be told whether one does.
	outage error
}

// findNamedLog returns the log that d's snapshot names: its key if it is the publisher's
// own, and otherwise [state.SharedLog] or "". A shared log admits whoever holds the domain.
func (d *Document) findNamedLog() string {
	url, vkey := claims.Log(d.node.Manifest)
	vkey = strings.TrimSpace(vkey)
	if url == "" && vkey == "" {
		return ""
	}
	name, _, _ := strings.Cut(vkey, "+")
	isOwn := state.IsOnSite(url, d.signer()) && state.IsOnSite("https://"+name, d.signer())
	if !isOwn || int64(len(vkey)) > limit.LogURL.Max {
		return state.SharedLog
	}
	if _, err := tlog.NewPolicy(vkey); err != nil {
		return state.SharedLog
	}
	return strings.Clone(vkey)
}

// findSuccession asks the logs that the state and the lock know about a key that either lacks.
func (g *gathering) findSuccession(ctx context.Context, d *Document) (found succession) {
	if d.signer() == "" || d.fixedBy(d.signer()) != nil {
		return found
	}
	key, signers := lock.KeyOf(d.Snapshot), g.history.state.Signers(d.signer())
	var logs []string
	if signers.Find(key).Key == "" && !g.history.isUnbound(d.signer()) && !isCertified(d.Snapshot) {
		for _, s := range signers {
			logs = append(logs, s.Log)
		}
	}
	if pin := g.Lock.KeysOf(d.signer()); !slices.Contains(pin.Signing, key) && !descends(signers.Find(key), pin) {
		logs = append(logs, slices.DeleteFunc(pin.Logs, signers.HaveReplaced)...)
	}
	for _, vkey := range logs {
		if vkey == "" || vkey == state.SharedLog {
			continue
		}
		isLogged, err := g.isSignatureLogged(ctx, d, vkey)
		if isLogged {
			return succession{log: vkey}
		}
		if err != nil {
			found.outage = err
		}
	}
	return found
}

// isSignatureLogged reports whether a log holds d, as it is signed. It fails only for an outage.
func (g *gathering) isSignatureLogged(ctx context.Context, d *Document, vkey string) (bool, error) {
	log, err := tlog.NewPolicy(vkey)
	if err != nil {
		return false, nil
	}
	// A file or a mirror may lack the proof that the publisher serves.
	places := []location{d.at}
	if state.IsOnSite(d.namedURL, d.signer()) {
		places = append(places, g.servedAt(d.namedURL, d.namedURL))
	}
	var outage error
	for _, at := range places {
		if at.proof == nil {
			continue
		}
		proof, err := at.proof(ctx)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			outage = err
		} else if err == nil {
			if inclusion, err := log.VerifyProof(proof, d.node.Manifest); err == nil {
				return g.isLoggedKey(ctx, d, inclusion)
			}
			outage = nil
		}
	}
	return false, outage
}

// isLoggedKey checks the snapshot's key against the evidence of its leaf. The proof
// covers only the signed bytes, and anyone can sign those again with a key of their own.
func (g *gathering) isLoggedKey(ctx context.Context, d *Document, inclusion tlog.Inclusion) (bool, error) {
	logURL, _ := claims.Log(d.node.Manifest)
	if !state.IsOnSite(logURL, d.signer()) {
		logURL = "https://" + inclusion.Origin
	}
	url := strings.TrimRight(logURL, "/") + "/" + tlog.BlobPath(inclusion.Leaf.Evidence)
	data, _, err := fetch.Get(ctx, g.Verify.HTTPClient, fetch.Request{URL: url, Limit: limit.LogBlob})
	if err != nil && !fetch.IsNotFound(err) {
		return false, err
	}
	if !inclusion.Leaf.Evidence.Matches(data) {
		return false, nil
	}
	evidence, err := tlog.ParseEvidence(data)
	if err != nil || evidence.JWS != claims.Snapshot(d.node.Manifest).JWS {
		return false, nil
	}
	// Two keys verify each ECDSA signature.
	logged, err := didweb.ParseDocument(evidence.DIDDocuments[d.Snapshot.Signer])
	isSigningKey := func(k didweb.Key) bool { return k.Thumbprint == d.Snapshot.Key }
	return isCertified(d.Snapshot) || err == nil && slices.ContainsFunc(logged.Keys(), isSigningKey), nil
}
