package main

import (
	"errors"
	"math/rand/v2"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"deltafs/cache"
	"deltafs/delta/store/cloud/cloudtest"
)

// What the kernel reads past a column is downloaded, and how much varies from
// run to run. The cache fetches two blocks of it, so that a warm run needs none.
func TestTheKernelReadsLittlePastWhatIsWantedOfAStore(t *testing.T) {
	cloudtest.S3(t, nil)
	const table = "s3://lake/table"
	run(t, "deltafs", "create", table, "--schema", "id BIGINT")
	rng, ids := rand.New(rand.NewPCG(1, 2)), make([]any, 1<<20)
	for i := range ids {
		ids[i] = rng.Int64()
	}
	d := mount(t, table)
	noError(t, os.WriteFile(d.path("@append", "ids.parquet"), idsParquet(t, ids...), 0o644))
	files, err := filesUnder(d.path("@latest"))
	noError(t, err)
	f, err := os.Open(files[0])
	noError(t, err)
	defer f.Close()

	const from, to = 1 << 20, 3<<20 + 100<<10
	_, err = f.ReadAt(make([]byte, to-from), from)
	noError(t, err)
	var pages unix.Cachestat_t
	if err := unix.Cachestat(uint(f.Fd()), &unix.CachestatRange{Off: to}, &pages, 0); errors.Is(err, unix.ENOSYS) {
		t.Skip("Linux before 6.5 can't count a file's cached pages")
	} else {
		noError(t, err)
	}
	if past := int(pages.Cache) * os.Getpagesize(); past > 2*cache.BlockSize {
		t.Errorf("the kernel read %d KiB past the end of a read", past>>10)
	}
}
