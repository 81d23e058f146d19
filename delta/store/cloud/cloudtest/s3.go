// Package cloudtest runs object stores on loopback for tests, and makes them misbehave.
package cloudtest

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	_ "deltafs/delta/store/cloud" // what is being tested
)

// The fake credentials that S3 puts in the environment.
const (
	AccessKey = "fake-access-key"
	SecretKey = "fake-secret-key"
)

// Isolate hides this machine's cloud settings from the test and its children.
func Isolate(t testing.TB) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if vendor, _, _ := strings.Cut(name, "_"); vendor == "AWS" || vendor == "AZURE" || vendor == "GOOGLE" || vendor == "STORAGE" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
}

// Serve runs handler until the test ends, and returns its URL.
func Serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// A Proxy stands between clients and a store.
type Proxy func(w http.ResponseWriter, r *http.Request, store http.Handler)

// Before returns store with p in front. A nil Proxy changes nothing.
func (p Proxy) Before(store http.Handler) http.Handler {
	if p == nil {
		return store
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p(w, r, store) })
}

// S3 serves the empty bucket s3://lake behind proxy, and points the environment at it.
func S3(t testing.TB, proxy Proxy) {
	backend := s3mem.New()
	if err := backend.CreateBucket("lake"); err != nil {
		t.Fatal(err)
	}
	Isolate(t)
	t.Setenv("AWS_ACCESS_KEY_ID", AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", SecretKey)
	t.Setenv("AWS_ENDPOINT_URL", Serve(t, proxy.Before(gofakes3.New(backend).Server())))
}
