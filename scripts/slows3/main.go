// Command slows3 is the benchmarks' S3 server. It keeps one bucket, lake, in
// memory, adds 20 ms to each request and caps each connection at 80 MB/s. It
// prints its loopback URL, and runs until its standard input closes.
//
//	POST /_load?dir=DIR   replaces the bucket by the files under DIR, keyed table/...
//	POST /_counts         returns the traffic since the last call, as JSON
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

const (
	latency        = 20 * time.Millisecond
	bytesPerSecond = 80e6
)

type server struct {
	s3                            atomic.Value // http.Handler
	requests, dataRequests, bytes atomic.Int64
}

func main() {
	s := &server{}
	s.s3.Store(gofakes3.New(s3mem.New()).Server())
	listening := httptest.NewUnstartedServer(s)
	listening.Config.ErrorLog = log.New(io.Discard, "", 0) // it reports every download that a client abandons
	listening.Start()
	fmt.Println(listening.URL)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/_load":
		if err := s.load(r.FormValue("dir")); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	case "/_counts":
		_ = json.NewEncoder(w).Encode(map[string]int64{
			"requests": s.requests.Swap(0), "data": s.dataRequests.Swap(0), "bytes": s.bytes.Swap(0),
		})
	default:
		s.requests.Add(1)
		if strings.HasSuffix(r.URL.Path, ".parquet") && !strings.Contains(r.URL.Path, "/_delta_log/") {
			s.dataRequests.Add(1)
		}
		time.Sleep(latency + transferTime(max(r.ContentLength, 0)))
		s.s3.Load().(http.Handler).ServeHTTP(&paced{ResponseWriter: w, total: &s.bytes}, r)
	}
}

// load dates every object a month back, so that a vacuum finds it old enough.
func (s *server) load(dir string) error {
	files := os.DirFS(dir)
	backend := &indexed{Backend: s3mem.New(), stamp: time.Now().AddDate(0, -1, 0).Truncate(time.Second)}
	if err := backend.CreateBucket("lake"); err != nil {
		return err
	}
	defer s.s3.Store(gofakes3.New(backend).Server())
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		if err == nil {
			meta := map[string]string{"Last-Modified": backend.stamp.UTC().Format(http.TimeFormat)}
			_, err = backend.PutObject("lake", "table/"+name, meta, bytes.NewReader(data), int64(len(data)), nil)
			backend.origins.Store("table/"+name, filepath.Join(dir, name))
		}
		return err
	})
}

func transferTime(n int64) time.Duration {
	return time.Duration(float64(n) / bytesPerSecond * float64(time.Second))
}

// paced holds a reply to the connection's speed.
type paced struct {
	http.ResponseWriter
	total *atomic.Int64
	due   time.Time // when what has been written would have finished arriving
}

func (p *paced) Write(data []byte) (int, error) {
	n, err := p.send(int64(len(data)), func(off, n int64) (int64, error) {
		written, err := p.ResponseWriter.Write(data[off : off+n])
		return int64(written), err
	})
	return int(n), err
}

// send has write move length bytes, a part at a time.
func (p *paced) send(length int64, write func(off, n int64) (int64, error)) (sent int64, err error) {
	const step, burst = 256 << 10, 5 * time.Millisecond
	for err == nil && sent < length {
		n := min(step, length-sent)
		if p.due.IsZero() {
			p.due = time.Now()
		} else if floor := time.Now().Add(-burst); p.due.Before(floor) { // a stalled reader saves up no credit
			p.due = floor
		}
		p.due = p.due.Add(transferTime(n))
		if wait := time.Until(p.due); wait > time.Millisecond {
			time.Sleep(wait)
		}
		n, err = write(sent, n)
		sent += n
		p.total.Add(n)
	}
	return sent, err
}
