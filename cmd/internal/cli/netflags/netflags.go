// Package netflags holds the flags of every command that reads URLs or checks
// signatures, and turns them into a client, a resolver and a clock.
package netflags

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/network"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// Flags are the values as the user typed them.
type Flags struct {
	Offline       bool
	Maps          []string
	DIDDocs       []string
	SPIFFEBundles []string
	SPIFFEIDs     []string
	LogVKey       string
	LogPolicy     string
	At            string
	ConnectTo     []string
	CACerts       []string
	AllowPrivate  []string
	Timeout       time.Duration
	// Files, if set, reads those files that bear on a decision.
	Files limit.Files
}

// Extras are the flags that only some of the commands that read URLs can use.
type Extras uint

// The extras, each named after its flag.
const (
	DIDDoc Extras = 1 << iota
	SPIFFEBundle
	SPIFFEID
	LogVKey
	LogPolicy
	At

	// None is for a command that checks no signature.
	None Extras = 0
	// Signers is for a command that looks up who has signed, and Log for one that checks a log's signatures.
	Signers = DIDDoc | SPIFFEBundle | SPIFFEID
	Log     = LogVKey | LogPolicy
)

// Register adds the flags that say how to reach a URL, and the extras.
func (f *Flags) Register(fs *pflag.FlagSet, extras Extras) {
	if extras&DIDDoc != 0 {
		fs.StringArrayVar(&f.DIDDocs, "did-doc", nil, "read a DID's document from `FILE`, and not from its domain")
	}
	if extras&SPIFFEBundle != 0 {
		fs.StringArrayVar(&f.SPIFFEBundles, "spiffe-bundle", nil,
			"trust a PEM or SPIFFE bundle: `DOMAIN=FILE|URL`; for https_spiffe add ,id=SPIFFE-ID,bootstrap=FILE")
	}
	if extras&SPIFFEID != 0 {
		fs.StringArrayVar(&f.SPIFFEIDs, "spiffe-id", nil,
			"let a SPIFFE ID speak for its domain; the `PATTERN` may end in /*")
	}
	if extras&LogVKey != 0 {
		NonEmptyVar(fs, &f.LogVKey, "log-vkey", "trust the log with this public key: `VKEY|FILE`")
	}
	if extras&LogPolicy != 0 {
		NonEmptyVar(fs, &f.LogPolicy, "log-policy", "trust the logs and witnesses in this C2SP tlog-policy `FILE`")
	}
	if extras&At != 0 {
		NonEmptyVar(fs, &f.At, "at", "act as if it were this `TIME`; a date means its start, in UTC")
	}
	fs.BoolVar(&f.Offline, "offline", false, "use no network; what is not mapped is unavailable")
	fs.StringArrayVar(&f.Maps, "map", nil, "read a URL from a file, or all below it from a folder: `URL=PATH`")
	fs.StringArrayVar(&f.ConnectTo, "connect-to", nil, "dial another address for a host, or for * any: `HOST=ADDR:PORT`")
	fs.StringArrayVar(&f.CACerts, "ca-cert", nil, "also trust the TLS roots in this PEM `FILE`")
	fs.StringArrayVar(&f.AllowPrivate, "allow-private", nil, "let requests reach a private `HOST|CIDR`")
	DurationVar(fs, &f.Timeout, "timeout", fetch.DefaultTimeout, "end a request after this `DURATION` without progress")
}

// An Env is what the flags describe.
type Env struct {
	Client   *http.Client
	Resolver *didweb.Resolver
	Now      func() time.Time
	// Log is nil unless --log-vkey or --log-policy was given.
	Log *tlog.Policy
	// Verify holds Client, Resolver, Now and the SPIFFE settings.
	Verify verify.Options
}

// Open reads the files that the flags name. The user's maps win over extra ones.
//
// The resolver remembers nothing, so that a service sees a removed key. A run
// asks for each DID document once if it has a budget: see [fetch.Begin].
func (f *Flags) Open(extra ...fetch.Map) (*Env, error) {
	config, err := f.network()
	if err != nil {
		return nil, err
	}
	config.Maps = append(config.Maps, extra...)
	env := &Env{Client: fetch.NewClient(config), Now: time.Now}
	if f.At != "" {
		at, err := ParseTime(f.At)
		if err != nil {
			return nil, fmt.Errorf("--at: %w", err)
		}
		env.Now = func() time.Time { return at }
	}
	documents, err := f.readDocuments()
	if err != nil {
		return nil, err
	}
	env.Resolver = &didweb.Resolver{HTTPClient: env.Client, Documents: documents, TTL: -1}
	env.Log, err = f.log()
	if err != nil {
		return nil, err
	}
	bundles, err := ReadBundles("--spiffe-bundle", f.SPIFFEBundles)
	if err != nil {
		return nil, err
	}
	env.Verify = verify.Options{HTTPClient: env.Client, Resolver: env.Resolver, Now: env.Now, SPIFFEIDs: f.SPIFFEIDs}
	env.Verify.SPIFFEBundles, err = network.SPIFFEBundles(env.Client, bundles...)
	if err != nil {
		return nil, fmt.Errorf("--spiffe-bundle: %w", err)
	}
	if _, err := verify.New(env.Verify); err != nil {
		return nil, fmt.Errorf("--spiffe-id: %w", err)
	}
	return env, nil
}

func (f *Flags) network() (fetch.Config, error) {
	c := fetch.Config{Offline: f.Offline, AllowPrivate: f.AllowPrivate, Timeout: f.Timeout}
	for _, value := range f.Maps {
		m, err := readMap(value)
		if err != nil {
			return c, err
		}
		c.Maps = append(c.Maps, m)
	}
	c.ConnectTo = map[string]string{}
	for _, value := range f.ConnectTo {
		host, addr, _ := strings.Cut(value, "=")
		c.ConnectTo[host] = addr
	}
	var err error
	c.RootCAs, err = readRoots(f.CACerts)
	if err != nil {
		return c, err
	}
	return c, c.Check()
}

// readMap splits URL=PATH at the last "=" that a path follows. A URL's query may
// hold one, and so may the name of a folder.
func readMap(value string) (fetch.Map, error) {
	const hint = "write --map https://acme.example/=site, with a file or folder that exists"
	last := strings.LastIndex(value, "=")
	if last < 0 {
		return fetch.Map{}, problem.BadInput.Errorf("--map %s: there is no path", value).WithHint(hint)
	}
	var refusal error
	for i := last; i >= 0; i = strings.LastIndex(value[:i], "=") {
		m, err := fetch.NewMap(value[:i], value[i+1:])
		if err == nil {
			return m, nil
		}
		refusal = cmp.Or(refusal, err)
	}
	return fetch.Map{}, problem.BadInput.Errorf("--map: %w", refusal).WithHint(hint)
}

func readRoots(paths []string) (*x509.CertPool, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		data, err := ReadLines(path, limit.Bundle)
		if err != nil {
			return nil, fmt.Errorf("--ca-cert: %w", err)
		}
		if !pool.AppendCertsFromPEM(data) {
			return nil, problem.BadInput.Errorf("--ca-cert: %s holds no PEM certificate", path)
		}
	}
	return pool, nil
}

func (f *Flags) readDocuments() ([]*didweb.Document, error) {
	var docs []*didweb.Document
	for _, path := range f.DIDDocs {
		data, err := limit.DIDDocument.ReadFileIn(f.Files, path)
		if err != nil {
			return nil, fmt.Errorf("--did-doc: %w", err)
		}
		doc, err := didweb.ParseDocument(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		conflicts := func(d *didweb.Document) bool { return d.ID() == doc.ID() && d.JSON() != doc.JSON() }
		if slices.ContainsFunc(docs, conflicts) {
			return nil, problem.BadInput.Errorf("%s is a second document for %s", path, doc.ID()).
				WithHint("give one --did-doc for each DID")
		}
		docs = append(docs, doc)
	}
	return docs, nil
}

// ReadLines reads a line-based file, however it was saved.
func ReadLines(path string, bound limit.Size) ([]byte, error) {
	data, err := bound.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return text.Lines(data)
}

// ParseTime reads an RFC 3339 instant, or a date as its first instant in UTC.
func ParseTime(s string) (time.Time, error) {
	if day, err := time.Parse(time.DateOnly, s); err == nil {
		return day, nil
	}
	return claims.ParseTime(s)
}
