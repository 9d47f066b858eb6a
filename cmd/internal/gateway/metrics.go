package gateway

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metrics have labels from fixed sets only. An identifier or a tool's name is a
// stranger's text, and could make any number of series: the log has those.
type metrics struct {
	handler http.Handler

	requests, calls, refreshes, reloads *prometheus.CounterVec
	durations                           *prometheus.HistogramVec
	callerKeysOK                        prometheus.Gauge
	entries, failingSources, reloadOK   prometheus.Gauge
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}

	m := &metrics{
		handler:   promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}),
		requests:  counter("ardgate_requests_total", "HTTP requests, by route and status.", "route", "code"),
		calls:     counter("ardgate_calls_total", "MCP and A2A calls, by protocol and outcome.", "protocol", "outcome"),
		refreshes: counter("ardgate_refreshes_total", "Attempts to read a source, by outcome.", "outcome"),
		reloads:   counter("ardgate_reloads_total", "Attempts to reload the policy and lock, by outcome.", "outcome"),
		durations: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "ardgate_request_duration_seconds", Help: "Time to answer a request, by route.",
		}, []string{"route"}),
		entries:        gauge("ardgate_entries", "Allowed entries in the registry."),
		failingSources: gauge("ardgate_sources_failing", "Sources whose last refresh failed."),
		reloadOK:       gauge("ardgate_reload_ok", "1 if the policy and lock in force are the newest, and confirmed."),
		callerKeysOK:   gauge("ardgate_caller_keys_ok", "1 if the issuer's keys and the bundles' files can be read."),
	}
	m.callerKeysOK.Set(1)
	m.reloadOK.Set(1)
	return m
}

// outcomeOf returns the label for an attempt that ended with err.
func outcomeOf(err error) string {
	if err != nil {
		return "failed"
	}
	return "ok"
}

// A statusWriter remembers the status of an answer.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets an [http.ResponseController] flush.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
