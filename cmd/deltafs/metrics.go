package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"deltafs/cache"
	"deltafs/delta/fault"
	"deltafs/delta/store/cloud"
	"deltafs/fs"
)

func init() {
	mountHooks = append(mountHooks, func(cmd *cobra.Command) mountHook {
		address := cmd.Flags().String("metrics", "", "serve Prometheus metrics at http://`ADDR`/metrics; a bare :PORT is loopback")
		return func(ctx context.Context, m *mounting, next func() error) error {
			if *address == "" {
				return next()
			}
			host, port, err := net.SplitHostPort(*address)
			if err != nil {
				return fault.New(fault.Usage, "--metrics must be HOST:PORT or :PORT, such as :9464")
			}
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
			if err != nil {
				return fmt.Errorf("--metrics: %w", err)
			}
			defer listener.Close()

			registry := prometheus.NewRegistry()
			registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
			metrics := promauto.With(registry)
			m.Options.Observe = observeRequests(metrics)
			exposeTraffic(metrics)
			mux := http.NewServeMux()
			mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
			server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
			defer server.Close()
			m.Ready = append(m.Ready, func(*fs.Server) error {
				exposeCache(metrics, m.Options.Cache)
				m.Options.Logger.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
				go server.Serve(listener) //nolint:errcheck // it returns only when closed
				return nil
			})
			return next()
		}
	})
}

func observeRequests(metrics promauto.Factory) func(string, time.Duration, syscall.Errno) {
	durations := metrics.NewHistogramVec(prometheus.HistogramOpts{
		Name: "deltafs_request_duration_seconds", Help: "Time to answer the kernel's requests.",
		Buckets: prometheus.ExponentialBuckets(0.0001, 4, 10),
	}, []string{"op"})
	failures := metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "deltafs_request_errors_total", Help: "Kernel requests that failed.",
	}, []string{"op", "errno"})
	return func(op string, took time.Duration, errno syscall.Errno) {
		durations.WithLabelValues(op).Observe(took.Seconds())
		if errno != 0 {
			failures.WithLabelValues(op, unix.ErrnoName(errno)).Inc()
		}
	}
}

func exposeTraffic(metrics promauto.Factory) {
	counter := func(name, help string, value *atomic.Int64) {
		metrics.NewCounterFunc(prometheus.CounterOpts{Name: "deltafs_store_" + name, Help: help}, func() float64 { return float64(value.Load()) })
	}
	counter("requests_total", "HTTP requests to object stores, retries included.", &cloud.Traffic.Requests)
	counter("retries_total", "Requests that were repeated after a failure.", &cloud.Traffic.Retries)
	counter("read_bytes_total", "Bytes received from object stores.", &cloud.Traffic.BytesRead)
	counter("written_bytes_total", "Bytes sent to object stores.", &cloud.Traffic.BytesWritten)
}

func exposeCache(metrics promauto.Factory, c *cache.Cache) {
	counter := func(name, help string, value func() int64) {
		metrics.NewCounterFunc(prometheus.CounterOpts{Name: "deltafs_cache_" + name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge := func(name, help string, value func() int64) {
		metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "deltafs_cache_" + name, Help: help}, func() float64 { return float64(value()) })
	}
	counter("memory_hits_total", "Lookups answered from memory.", func() int64 { return c.Stats().MemoryHits })
	counter("disk_hits_total", "Lookups answered from disk.", func() int64 { return c.Stats().DiskHits })
	counter("misses_total", "Lookups that had to wait for a fetch or a computation.", func() int64 { return c.Stats().Misses })
	counter("damaged_total", "Entries that failed their checksum.", func() int64 { return c.Stats().Damaged })
	counter("write_failures_total", "Entries that the disk didn't take.", func() int64 { return c.Stats().WriteFailures })
	gauge("memory_bytes", "Bytes held in memory.", func() int64 { return c.Stats().MemoryBytes })
	gauge("disk_bytes", "Bytes held on disk, by all mounts that share the directory.", func() int64 { return c.Stats().DiskBytes })
}
