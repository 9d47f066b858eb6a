package publish

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"path/filepath"

	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/sign"
)

// A Network says how a command reaches the deployed site.
type Network struct {
	// Live reaches the site as it is deployed now. Nil is a client that refuses private addresses.
	Live *http.Client
	// Offline says that the user has turned the network off.
	Offline bool
}

// A workspace is a project as one command has read it. Nothing is written before [workspace.save].
type workspace struct {
	*Project
	Network
	notes

	claims *claimsfile.File
	// claimsRead holds the bytes of the claims file, and claimsThen what they were written as before any edit.
	claimsRead, claimsThen []byte
	unreleased             unreleased

	// logs holds the former logs, and then the present one.
	logs    []*projectLog
	history history
	// unreadManifest says why the live site gave neither its manifest nor word that there is none.
	unreadManifest error
	// wasUndeployed is set by a migration that found the log only here.
	wasUndeployed bool
}

// notes are remarks for the user.
type notes []sign.Note

func (n *notes) notef(format string, args ...any) {
	*n = append(*n, sign.Note{Message: fmt.Sprintf(format, args...)})
}

func (n *notes) warnf(format string, args ...any) {
	*n = append(*n, sign.Note{Warning: true, Message: fmt.Sprintf(format, args...)})
}

// ClaimsPath returns the claims file.
func (p *Project) ClaimsPath() string { return filepath.Join(p.Dir, claimsfile.Name) }

// read reads what the project commits. A project of format 2 has no claims yet.
func (p *Project) read(network Network) (w *workspace, err error) {
	w = &workspace{Project: p, Network: network, claims: claimsfile.New()}
	w.unreleased, err = p.readUnreleased()
	if err != nil {
		return nil, err
	}
	w.claimsRead, err = readIfPresent(p.ClaimsPath(), limit.Manifest)
	if w.claimsRead == nil {
		return w, err
	}
	w.claims, err = claimsfile.Parse(w.claimsRead, p.Domain)
	if err != nil {
		return nil, InFile(p.ClaimsPath(), err)
	}
	w.claimsThen, err = w.claims.Marshal()
	return w, err
}

// open is [Project.read] for a command that signs no leaf. It goes by the copies
// of the log that are at hand, unless it must migrate the project.
func (p *Project) open(ctx context.Context, network Network) (*workspace, error) {
	w, err := p.read(network)
	if err != nil {
		return nil, err
	}
	if w.claimsRead != nil {
		return w, w.peekAtLogs(ctx, false)
	}
	if err := w.peekAtLogs(ctx, true); err != nil {
		return nil, err
	}
	return w, w.migrate(ctx)
}

// edit changes the project under its lock.
func (p *Project) edit(ctx context.Context, network Network, change func(*workspace) error) (sign.Result, error) {
	unlock, err := p.lock(ctx)
	if err != nil {
		return sign.Result{}, err
	}
	defer unlock()
	w, err := p.open(ctx, network)
	if err != nil {
		return sign.Result{}, err
	}
	// A migration is saved first, since change may write over what it was made from.
	if _, err := w.save(); err != nil {
		return sign.Result{}, err
	}
	if err := change(w); err != nil {
		return sign.Result{Notes: w.notes}, err
	}
	changed, err := w.save()
	return sign.Result{Changed: changed, Notes: w.notes, Signer: p.DID()}, err
}

// save writes what has changed of the committed files, and reports whether the claims have.
func (w *workspace) save() (changed bool, err error) {
	text, err := w.claims.Marshal()
	if err != nil {
		return false, err
	}
	if err := w.saveUnreleased(); err != nil {
		return false, err
	}
	changed = !bytes.Equal(text, w.claimsThen)
	if changed {
		if err := leak.Check(w.ClaimsPath(), text); err != nil {
			return false, err
		}
		if err := atomicfile.Replace(w.ClaimsPath(), w.claimsRead, text); err != nil {
			return false, err
		}
		w.claimsRead, w.claimsThen = text, text
	}
	return changed, w.finishMigration()
}
