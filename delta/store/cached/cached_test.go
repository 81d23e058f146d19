package cached

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"deltafs/cache"
	"deltafs/delta/pq"
	"deltafs/delta/store"
	"deltafs/delta/store/cloud/cloudtest"
	"deltafs/delta/store/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestColumnsAreFetchedAhead reads one chunk of one file, and expects that
// column, and little else, to arrive from its other row groups and the next file.
func TestColumnsAreFetchedAhead(t *testing.T) {
	type row struct{ Before, Wanted, After []byte }
	var file bytes.Buffer
	rows := make([]row, 300)
	for i := range rows {
		rows[i] = row{storetest.Noise(1, 20_000), storetest.Noise(2, 3000), storetest.Noise(3, 20_000)}
	}
	must(t, parquet.Write(&file, rows, parquet.MaxRowsPerRowGroup(100)))
	size := int64(file.Len())
	chunks, err := readLayout(t.Context(), pq.Bytes(file.Bytes()))
	must(t, err)

	var fetched atomic.Int64
	var away atomic.Bool
	cloudtest.S3(t, func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		var first, last int64
		if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last); err == nil {
			fetched.Add(last - first + 1)
		}
		if away.Load() {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		s3.ServeHTTP(w, r)
	})
	s := storetest.Open(t, "s3://lake/t")
	c, err := cache.Open("", cache.Options{Memory: 256 << 20})
	must(t, err)
	defer c.Close()
	open := Opener(c)
	var files []store.Reader
	for _, key := range []store.Key{"first", "next"} {
		must(t, s.Put(t.Context(), key, file.Bytes()))
		r, err := open(t.Context(), s, key, size, 1)
		must(t, err)
		files = append(files, r)
	}
	read := func(r store.Reader, c chunk) {
		got := make([]byte, c.end-c.off)
		if _, err := r.ReadAt(t.Context(), got, c.off); err != nil || !bytes.Equal(got, file.Bytes()[c.off:c.end]) {
			t.Fatalf("%+v: wrong bytes, or %v", c, err)
		}
	}

	files[1].(store.Prefetcher).Anticipate()
	read(files[0], chunks[1])
	var needed int64
	for _, c := range chunks {
		if strings.HasPrefix(c.column, "Wanted") {
			needed += 2 * cache.BlockSize * ((c.end-1)/cache.BlockSize - c.off/cache.BlockSize + 1)
		}
	}
	for deadline := time.Now().Add(time.Minute); c.Stats().MemoryBytes < needed+2*(size%cache.BlockSize); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d bytes arrived, of %d", c.Stats().MemoryBytes, needed)
		}
	}
	if fetched.Load() > size/2 {
		t.Errorf("fetched %d bytes of two files of %d", fetched.Load(), size)
	}
	before := fetched.Load()
	for _, r := range files {
		read(r, chunks[4])
		read(r, chunks[7])
	}
	if fetched.Load() != before {
		t.Errorf("reading the column took %d more bytes", fetched.Load()-before)
	}

	away.Store(true)
	rewritten, err := open(t.Context(), s, "first", size, 2)
	must(t, err)
	if _, err := rewritten.ReadAt(t.Context(), make([]byte, 10), chunks[1].off); err == nil {
		t.Error("a file with another time was served from the cache")
	}
}

// The kernel reads on past the chunk that a program asks for.
func TestAChunkThatIsOnlyRunIntoIsNotWanted(t *testing.T) {
	const mib = 1 << 20
	l := layout{{4, mib, "wanted", 0}, {mib, 9 * mib, "next", 0}}
	r := &reader{habit: &habit{}}
	r.habit.noteAccess(func() bool { return false })
	r.noteDemand(l, 0, 0, 256<<10)
	if got := r.claimWanted(l, 0, maxHorizon); !slices.Equal(got, []chunk{{off: 4, end: mib}}) {
		t.Errorf("after a read at its head: %v", got)
	}
	r.noteDemand(l, 0, 256<<10, mib+700<<10)
	if got := r.claimWanted(l, 0, maxHorizon); !slices.Equal(got, []chunk{{off: mib, end: mib + brush}}) {
		t.Errorf("after a read past its end: %v", got)
	}
}
