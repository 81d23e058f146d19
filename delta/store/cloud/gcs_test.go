package cloud_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fsouza/fake-gcs-server/fakestorage"

	"deltafs/delta/fault"
	"deltafs/delta/store/cloud/cloudtest"
	"deltafs/delta/store/storetest"
)

func fakeGCS(t *testing.T) *fakestorage.Server {
	cloudtest.Isolate(t)
	server, err := fakestorage.NewServerWithOptions(fakestorage.Options{Scheme: "http", Host: "127.0.0.1", PublicHost: "127.0.0.1"})
	must(t, err)
	t.Cleanup(server.Stop)
	server.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: "lake"})
	return server
}

func TestContractOnGCS(t *testing.T) {
	t.Setenv("STORAGE_EMULATOR_HOST", fakeGCS(t).URL())
	storetest.Contract(t, storetest.Open(t, "gs://lake/t"))
}

func TestGoogleServiceAccount(t *testing.T) {
	gcs := fakeGCS(t).HTTPHandler()
	var signIns atomic.Int32
	server := cloudtest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token":
			signIns.Add(1)
			fmt.Fprint(w, `{"access_token": "fake-token", "expires_in": 3600}`)
		case r.Header.Get("Authorization") == "Bearer fake-token":
			gcs.ServeHTTP(w, r)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	account, err := json.Marshal(map[string]string{
		"type": "service_account", "token_uri": server + "/token",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	must(t, err)
	t.Setenv("GOOGLE_SERVICE_ACCOUNT_KEY", string(account))
	s := storetest.Open(t, "gs://lake/t?endpoint="+server)
	must(t, errors.Join(firstListed(t.Context(), s), firstListed(t.Context(), s)))
	if signIns.Load() != 1 {
		t.Errorf("signed in %d times", signIns.Load())
	}

	t.Setenv("GOOGLE_SERVICE_ACCOUNT_KEY", "{fake-secret")
	err = firstListed(t.Context(), storetest.Open(t, "gs://lake/t?endpoint="+server))
	if !errors.Is(err, fault.Denied) || !strings.Contains(err.Error(), "GOOGLE_APPLICATION_CREDENTIALS") || strings.Contains(err.Error(), "fake-") {
		t.Errorf("got %v", err)
	}
}
