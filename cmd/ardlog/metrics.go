package main

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ardsign/ardsign/internal/log/ledger"
)

// withMetrics counts and times the requests to api, and serves /metrics beside it.
func withMetrics(api http.Handler, log *ledger.Log) http.Handler {
	requests := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "ardlog_requests_total", Help: "Requests, by route and status.",
	}, []string{"route", "code"})
	durations := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "ardlog_request_duration_seconds", Help: "Time to answer a request, by route.",
	}, []string{"route"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(requests, durations, sizes{log})
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	for pattern, route := range map[string]string{
		"/add": "add", "/checkpoint": "checkpoint", "/tile/": "tile", "/blob/": "blob",
		"/healthz": "healthz", "/readyz": "readyz", "/": "other",
	} {
		label := prometheus.Labels{"route": route}
		mux.Handle(pattern, promhttp.InstrumentHandlerDuration(durations.MustCurryWith(label),
			promhttp.InstrumentHandlerCounter(requests.MustCurryWith(label), api)))
	}
	return mux
}

var (
	storageUp   = prometheus.NewDesc("ardlog_storage_up", "Whether the log's storage is readable and sound.", nil, nil)
	treeSize    = prometheus.NewDesc("ardlog_tree_size", "Leaves under the published checkpoint.", nil, nil)
	unpublished = prometheus.NewDesc("ardlog_unpublished_leaves",
		"Leaves that wait for a checkpoint, as when witnesses are down.", nil, nil)
)

// sizes reads the log's storage at each scrape, so that all instances agree.
type sizes struct{ log *ledger.Log }

func (sizes) Describe(ch chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{storageUp, treeSize, unpublished} {
		ch <- d
	}
}

func (s sizes) Collect(ch chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	published, integrated, err := s.log.Sizes(ctx)
	if err != nil {
		ch <- prometheus.MustNewConstMetric(storageUp, prometheus.GaugeValue, 0)
		return
	}
	ch <- prometheus.MustNewConstMetric(storageUp, prometheus.GaugeValue, 1)
	ch <- prometheus.MustNewConstMetric(treeSize, prometheus.GaugeValue, float64(published))
	ch <- prometheus.MustNewConstMetric(unpublished, prometheus.GaugeValue, float64(integrated-published))
}
