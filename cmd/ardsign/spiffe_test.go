package main

import (
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spiffe/go-spiffe/v2/bundle/spiffebundle"
	"github.com/spiffe/go-spiffe/v2/proto/spiffe/workload"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func init() {
	scriptCommands["svid"] = scriptSVID
	scriptCommands["workload-api"] = scriptWorkloadAPI
	scriptCommands["clock"] = scriptClock
}

// scriptTB lets testpub fail a script.
type scriptTB struct {
	testing.TB
	ts *testscript.TestScript
}

func (scriptTB) Helper()              {}
func (tb scriptTB) Fatal(args ...any) { tb.ts.Fatalf("%v", args) }

// authorities holds each script's CAs, by the path of their bundle.
var authorities sync.Map

// scriptCA returns a CA, and writes its bundle as NAME.pem and NAME.json.
func scriptCA(ts *testscript.TestScript, name string) *testpub.CA {
	stored, _ := authorities.LoadOrStore(ts.MkAbs(name), testpub.NewCA(scriptTB{ts: ts}))
	ca := stored.(*testpub.CA)
	bundle, err := spiffebundle.FromX509Authorities(spiffeid.RequireTrustDomainFromString("unnamed"), []*x509.Certificate{ca.Root}).Marshal()
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(name+".json"), bundle, 0o600))
	ts.Check(os.WriteFile(ts.MkAbs(name+".pem"), ca.PEM(), 0o600))
	return ca
}

func fromNow(ts *testscript.TestScript, offset string) time.Time {
	d, err := time.ParseDuration(offset)
	ts.Check(err)
	return time.Now().Add(d)
}

// clock NAME OFFSET sets a variable to a time relative to now.
func scriptClock(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], text.Time(fromNow(ts, args[1])))
}

// svid CA ID OFFSET writes svid.pem and svid.key, which hold for an hour from then.
func scriptSVID(ts *testscript.TestScript, _ bool, args []string) {
	svid := scriptCA(ts, args[0]).SVID(args[1], fromNow(ts, args[2]))
	key, err := x509.MarshalPKCS8PrivateKey(svid.Key)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs("svid.key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	ts.Check(os.WriteFile(ts.MkAbs("svid.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: svid.Chain[0].Raw}), 0o600))
}

// workload-api CA ID... serves SVIDs on a Unix socket, and sets SPIFFE_ENDPOINT_SOCKET.
func scriptWorkloadAPI(ts *testscript.TestScript, _ bool, args []string) {
	ca, api := scriptCA(ts, args[0]), &workloadAPI{}
	for _, id := range args[1:] {
		svid := ca.SVID(id, fromNow(ts, "-1m"))
		key, err := x509.MarshalPKCS8PrivateKey(svid.Key)
		ts.Check(err)
		api.svids = append(api.svids, &workload.X509SVID{SpiffeId: id, X509Svid: svid.Chain[0].Raw, X509SvidKey: key, Bundle: ca.Root.Raw})
	}
	dir, err := os.MkdirTemp("", "api") // a socket's path must be short
	ts.Check(err)
	listener, err := net.Listen("unix", filepath.Join(dir, "sock"))
	ts.Check(err)
	server := grpc.NewServer()
	workload.RegisterSpiffeWorkloadAPIServer(server, api)
	go func() { _ = server.Serve(listener) }()
	ts.Defer(func() {
		server.Stop()
		_ = os.RemoveAll(dir)
	})
	ts.Setenv("SPIFFE_ENDPOINT_SOCKET", "unix://"+listener.Addr().String())
}

type workloadAPI struct {
	workload.UnimplementedSpiffeWorkloadAPIServer
	svids []*workload.X509SVID
}

func (w *workloadAPI) FetchX509SVID(_ *workload.X509SVIDRequest, stream grpc.ServerStreamingServer[workload.X509SVIDResponse]) error {
	if !slices.Equal(metadata.ValueFromIncomingContext(stream.Context(), "workload.spiffe.io"), []string{"true"}) {
		return grpcstatus.Error(codes.InvalidArgument, "the security header is missing")
	}
	if len(w.svids) == 0 {
		return grpcstatus.Error(codes.PermissionDenied, "no identity issued")
	}
	if err := stream.Send(&workload.X509SVIDResponse{Svids: w.svids}); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}
