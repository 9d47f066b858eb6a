package gateway

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/gateway/caller"
	"github.com/ardsign/ardsign/cmd/internal/gateway/registryapi"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/net/inflight"
)

// A route is the first segment of a path, and a label of the metrics.
type route string

const (
	routeMCP      route = "mcp"
	routeA2A      route = "a2a"
	routeSearch   route = "search"
	routeExplore  route = "explore"
	routeAgents   route = "agents"
	routeMetrics  route = "metrics"
	routeHealth   route = "healthz"
	routeReady    route = "readyz"
	routeMetadata route = "metadata"
	routeOther    route = "other"
)

// A target is what a request's path names.
type target struct {
	route      route
	identifier string
	// rest follows an agent's identifier, and is still percent-encoded.
	rest string
}

// parseTarget reads a path as it was sent. An [http.ServeMux] would clean it,
// and redirect "/a2a/x/../y" to another entry.
func parseTarget(escapedPath string) target {
	if strings.HasPrefix(escapedPath+"/", metadataPath+"/") {
		return target{route: routeMetadata}
	}
	first, rest, _ := strings.Cut(strings.TrimPrefix(escapedPath, "/"), "/")
	t := target{route: route(first)}
	switch t.route {
	case routeMCP, routeA2A, routeAgents:
		var segment string
		segment, t.rest, _ = strings.Cut(rest, "/")
		identifier, err := url.PathUnescape(segment)
		t.identifier = identifier
		isList := t.route == routeAgents && rest == ""
		isEntry := identifier != "" && (t.rest == "" || t.route == routeA2A)
		if err == nil && (isList || isEntry) {
			return t
		}
	case routeSearch, routeExplore, routeMetrics, routeHealth, routeReady:
		if rest == "" {
			return t
		}
	}
	return target{route: routeOther}
}

// ServeHTTP answers any of the gate's routes.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	t := parseTarget(r.URL.EscapedPath())
	start := time.Now()
	recorded := &statusWriter{w, http.StatusOK}
	defer func() {
		g.metrics.requests.WithLabelValues(string(t.route), strconv.Itoa(recorded.status)).Inc()
		g.metrics.durations.WithLabelValues(string(t.route)).Observe(time.Since(start).Seconds())
	}()

	// What a server or a publisher wrote must not run as a page on the gate's origin.
	header := w.Header()
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "sandbox")
	header.Set("Cache-Control", "no-store")

	// The probes tell nothing, and come from balancers with any Host.
	if t.route == routeHealth || t.route == routeReady {
		g.serveProbe(recorded, t.route)
		return
	}
	if refusal := g.address.check(r); refusal != nil {
		g.turnAway(recorded, r, t.route, refusal)
		return
	}
	if t.route == routeMetadata {
		g.serveMetadata(recorded, r)
		return
	}
	c, err := g.opts.Callers.Authenticate(r)
	if err != nil {
		g.refuseCaller(recorded, r, t.route, err)
		return
	}
	inFlight := g.inFlight.Add(1)
	defer g.inFlight.Add(-1)
	// The metrics are most wanted when the gate is full.
	if inFlight > int64(g.requests.Max) && t.route != routeMetrics {
		message := fmt.Sprint("the gate is ", g.requests.Exceeded())
		refusal := registryapi.Refuse(http.StatusTooManyRequests, relay.ReasonLimit, message)
		g.turnAway(recorded, r, t.route, refusal, "caller", c.Name())
		return
	}
	g.dispatch(recorded, r, c, t)
}

// turnAway answers a request that may not use the gate at all.
func (g *Gateway) turnAway(w http.ResponseWriter, r *http.Request, to route, refusal *registryapi.Error, more ...any) {
	attrs := []any{"route", string(to), "reason", refusal.Reason, "client", r.RemoteAddr}
	g.log.Warn("request refused", append(attrs, more...)...)
	if refusal.Status == http.StatusTooManyRequests || refusal.Status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	// A stranger does not get to keep one of the gate's connections.
	w.Header().Set("Connection", "close")
	refusal.Write(w)
}

// answerTimeout bounds an answer that is not relayed, so that a client which
// does not read cannot keep it in memory.
const answerTimeout = 2 * time.Minute

func (g *Gateway) dispatch(w http.ResponseWriter, r *http.Request, c *caller.Caller, t target) {
	// No relay reads these. Without them, none could pass them on.
	r.Header.Del("Authorization")
	r.Header.Del("Cookie")
	switch t.route {
	case routeMCP, routeA2A:
		g.serveCall(w, r, c, t)
	case routeOther:
		registryapi.Errorf(http.StatusNotFound, "the gate has no such route").Write(w)
	default:
		g.serveQuery(w, r, c, t)
	}
}

// serveCall answers the routes that lead to an entry.
func (g *Gateway) serveCall(w http.ResponseWriter, r *http.Request, c *caller.Caller, t target) {
	v := g.beginVisit(r, c, card.Protocol(t.route), t.identifier)
	defer v.end()
	body := inflight.Charge(inflight.With(v.request.Context(), g.requestBytes), r.Body)
	defer func() { body.EndMessage().Release() }()
	v.request.Body = body
	if t.route == routeMCP {
		g.serveMCP(w, v)
	} else {
		g.serveA2A(w, v, t.rest)
	}
}

// serveQuery answers the routes of the registry, and the metrics.
func (g *Gateway) serveQuery(w http.ResponseWriter, r *http.Request, c *caller.Caller, t target) {
	method := http.MethodGet
	if t.route == routeSearch || t.route == routeExplore {
		method = http.MethodPost
	}
	isHead := r.Method == http.MethodHead && method == http.MethodGet
	if r.Method != method && !isHead {
		w.Header().Set("Allow", method)
		registryapi.Errorf(http.StatusMethodNotAllowed, "/%s takes %s", t.route, method).Write(w)
		return
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(answerTimeout))
	if !g.ready.Load() || g.hasOutage() {
		registryapi.MarkIncomplete(w.Header())
	}
	view := registryView{g, c, g.address.baseURL(r)}
	switch {
	case t.route == routeMetrics && g.rules.Load().HasAccess() && !c.IsOperator():
		const message = "the metrics count every entry, so under access they need " + caller.TokenSubject
		registryapi.Refuse(http.StatusForbidden, errAccessDenied.Reason, message).Write(w)
	case t.route == routeMetrics:
		g.metrics.handler.ServeHTTP(w, r)
	case t.route == routeSearch:
		g.registry.Search(w, r, view)
	case t.route == routeExplore:
		g.registry.Explore(w, r, view)
	case t.identifier == "":
		g.registry.List(w, r, view)
	default:
		g.registry.Retrieve(w, r, view, t.identifier)
	}
}

func (g *Gateway) serveProbe(w http.ResponseWriter, probe route) {
	switch {
	case probe == routeReady && g.draining.Err() != nil:
		http.Error(w, "stopping", http.StatusServiceUnavailable)
	case probe == routeReady && g.lacksRules.Load():
		http.Error(w, "no policy is in force", http.StatusServiceUnavailable)
	case probe == routeReady && !g.opts.Callers.IsReady():
		http.Error(w, "the issuer has not answered yet", http.StatusServiceUnavailable)
	case probe == routeReady && !g.ready.Load():
		http.Error(w, "not every source has been tried", http.StatusServiceUnavailable)
	case probe == routeReady && len(g.opts.Upstreams) == 0 && !g.watcher.AllowsAny():
		http.Error(w, "no entry is allowed, so there is nothing to serve", http.StatusServiceUnavailable)
	default:
		_, _ = io.WriteString(w, "ok\n")
	}
}
