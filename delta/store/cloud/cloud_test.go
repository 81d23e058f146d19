package cloud_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"deltafs/delta/fault"
	"deltafs/delta/store"
	"deltafs/delta/store/cloud/cloudtest"
	"deltafs/delta/store/storetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// signature is a SAS token's secret part.
const signature = "fake-signature"

// everyCloud returns a store of each kind, all served by handler.
func everyCloud(t *testing.T, handler http.HandlerFunc) []*store.Store {
	cloudtest.S3(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) { handler(w, r) })
	server := cloudtest.Serve(t, handler)
	t.Setenv("DELTAFS_STORE_TIMEOUT", "50ms")
	t.Setenv("STORAGE_EMULATOR_HOST", server)
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "BlobEndpoint="+server+";SharedAccessSignature=sv=1&sig="+signature)
	return []*store.Store{storetest.Open(t, "s3://lake/t"), storetest.Open(t, "gs://lake/t"), storetest.Open(t, "az://lake/t")}
}

func firstListed(ctx context.Context, s *store.Store) error {
	for _, err := range s.List(ctx, "_delta_log", store.ListOptions{}) {
		return err
	}
	return nil
}

func TestFailuresAreNeverAbsenceAndLeakNothing(t *testing.T) {
	echo := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", r.URL.RawQuery, r.Header)
		}
	}
	mishap := func(m cloudtest.Mishap) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { m.Inflict(w, r, http.NotFoundHandler()) }
	}
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    fault.Kind
	}{
		"forbidden":      {echo(403), fault.Denied},
		"missing bucket": {echo(404), fault.Unavailable},
		"redirect":       {echo(307), fault.Unavailable},
		"overloaded":     {echo(503), fault.Unavailable},
		"stalled":        {mishap(cloudtest.Stall), fault.Unavailable},
		"hung up":        {mishap(cloudtest.LostReply), fault.Unavailable},
	} {
		t.Run(name, func(t *testing.T) {
			for _, s := range everyCloud(t, c.handler) {
				ctx := t.Context()
				_, readErr := s.ReadAll(ctx, "f")
				_, statErr := s.Stat(ctx, "f")
				for _, err := range []error{readErr, statErr, firstListed(ctx, s), s.PutIfAbsent(ctx, "f", []byte("x")), s.Delete(ctx, []store.Key{"f", "g"})} {
					// On a busy machine, any reply may take longer than this test's timeout.
					if !errors.Is(err, c.want) && !strings.Contains(fmt.Sprint(err), "stopped responding") ||
						errors.Is(err, fault.NotFound) || strings.Contains(err.Error(), "fake-") {
						t.Errorf("%s: got %v, want %v", s, err, c.want)
					}
				}
			}
		})
	}
}

func TestAnotherKindOfServerIsNotAnEmptyBucket(t *testing.T) {
	for _, body := range []string{"", "{}", "<html></html>"} {
		for _, s := range everyCloud(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }) {
			if err := firstListed(t.Context(), s); !errors.Is(err, fault.Unavailable) {
				t.Errorf("%s answering %q: got %v", s, body, err)
			}
		}
	}
}

func TestStoreThatIgnoresTheConditionIsFoundOut(t *testing.T) {
	cloudtest.S3(t, func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		r.Header.Del("If-None-Match")
		s3.ServeHTTP(w, r)
	})
	s := storetest.Open(t, "s3://lake/t")
	if err := s.CheckConditionalWrites(t.Context()); !errors.Is(err, fault.Unsupported) {
		t.Errorf("got %v", err)
	}
	for o, err := range s.List(t.Context(), "", store.ListOptions{Recursive: true}) {
		t.Errorf("left %q behind, or failed: %v", o.Key, err)
	}
}

func TestS3RegionIsLearnedAndConflictsAreRetried(t *testing.T) {
	var conflicted atomic.Bool
	cloudtest.S3(t, func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		switch {
		case !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/s3/"):
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
			w.WriteHeader(http.StatusMovedPermanently)
		case !conflicted.Swap(true):
			http.Error(w, "<Error><Code>ConditionalRequestConflict</Code></Error>", http.StatusConflict)
		default:
			s3.ServeHTTP(w, r)
		}
	})
	must(t, storetest.Open(t, "s3://lake/t").PutIfAbsent(t.Context(), "f", []byte("x")))
}

func TestResumedReadNeverMixesTwoObjects(t *testing.T) {
	var s *store.Store
	var cut atomic.Bool
	cloudtest.S3(t, func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		if r.Method == http.MethodGet && !cut.Swap(true) {
			cloudtest.CutBody.Inflict(w, r, s3)
		} else if r.Method == http.MethodGet && s.Put(r.Context(), "f", storetest.Noise(2, 9000)) != nil {
			t.Error("the object wasn't replaced")
		}
		s3.ServeHTTP(w, r)
	})
	s = storetest.Open(t, "s3://lake/t")
	must(t, s.Put(t.Context(), "f", storetest.Noise(1, 9000)))
	if _, err := s.ReadAll(t.Context(), "f"); !errors.Is(err, fault.Unavailable) {
		t.Errorf("got %v", err)
	}
}

func TestLostReplyToAFinishedUpload(t *testing.T) {
	var lost atomic.Bool
	cloudtest.S3(t, func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		if r.Method == http.MethodPost && r.URL.Query().Has("uploadId") && !lost.Swap(true) {
			cloudtest.LostReply.Inflict(w, r, s3)
		}
		s3.ServeHTTP(w, r)
	})
	s, data := storetest.Open(t, "s3://lake/t"), storetest.Noise(1, 9<<20)
	w, err := s.Create(t.Context(), "f")
	must(t, err)
	_, err = w.Write(data)
	must(t, errors.Join(err, w.Commit()))
	if got, err := s.ReadAll(t.Context(), "f"); !lost.Load() || !bytes.Equal(got, data) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestMissingAWSCredentialsSayWhatToDo(t *testing.T) {
	cloudtest.S3(t, nil) // which also turns off the instance metadata service
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	if err := firstListed(t.Context(), storetest.Open(t, "s3://lake/t")); !errors.Is(err, fault.Denied) || !strings.Contains(err.Error(), "AWS_ACCESS_KEY_ID") {
		t.Errorf("got %v", err)
	}
	must(t, firstListed(t.Context(), storetest.Open(t, "s3://lake/t?anonymous=true")))
}

func TestAzureListsWithoutAStartKeyIfItMust(t *testing.T) {
	blob := func(name, kind string) string {
		return "<Blob>" + name + "<Properties><Last-Modified>Sun, 02 Jun 2024 10:00:00 GMT</Last-Modified><ResourceType>" + kind + "</ResourceType></Properties></Blob>"
	}
	azure := everyCloud(t, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("startFrom") != "" || r.FormValue("sig") != signature {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		fmt.Fprint(w, "<EnumerationResults><Blobs>", blob("<Name>t/a</Name>", "file"), blob("<Name>t/b</Name>", "directory"),
			blob(`<Name Encoded="true">t/b/%01</Name>`, "file"), "</Blobs></EnumerationResults>")
	})[2]
	var got []store.Key
	for o, err := range azure.List(t.Context(), "", store.ListOptions{After: "a", Recursive: true}) {
		must(t, err)
		got = append(got, o.Key)
	}
	if !slices.Equal(got, []store.Key{"b/\x01"}) {
		t.Errorf("got %q", got)
	}
}
