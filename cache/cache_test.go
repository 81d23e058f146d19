package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func open(t *testing.T, dir string, opts Options) *Cache {
	t.Helper()
	c, err := Open(dir, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func noise(seed, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data)
	return data
}

func entryFiles(dir string) (paths []string, size int64) {
	_ = filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && e.Name() != ledgerName {
			if info, err := e.Info(); err == nil {
				paths, size = append(paths, path), size+info.Size()
			}
		}
		return nil
	})
	return paths, size
}

var sizes = []int{0, 8, maxPacked, maxPacked + 1, 300_000}

func TestEntriesAreSharedAndDamageIsNoticed(t *testing.T) {
	dir, opts := t.TempDir(), Options{Disk: 1 << 30}
	for name, damage := range map[string]func([]byte) []byte{
		"flipped": func(b []byte) []byte { b[len(b)-1] ^= 1; return b },
		"torn":    func(b []byte) []byte { return b[:len(b)-1] },
		"zeroed":  func(b []byte) []byte { clear(b); return b },
	} {
		for _, size := range sizes {
			dir, want := filepath.Join(dir, fmt.Sprint(name, size)), noise(size, size)
			first, second := open(t, dir, opts), open(t, dir, opts)
			second.Lookup("key")
			first.Put("key", want)
			if got, ok := second.Lookup("key"); !ok || !bytes.Equal(got, want) {
				t.Fatalf("%d bytes: another cache in the directory doesn't have them", size)
			}
			paths, _ := entryFiles(dir)
			stored, _ := os.ReadFile(paths[0])
			if err := os.WriteFile(paths[0], damage(stored), 0o600); err != nil {
				t.Fatal(err)
			}
			if _, ok := second.Lookup("key"); ok {
				t.Errorf("%d bytes, %s: still served", size, name)
			}
			second.Put("key", want)
			if got, ok := open(t, dir, opts).Lookup("key"); !ok || !bytes.Equal(got, want) {
				t.Errorf("%d bytes, %s: not stored again", size, name)
			}
		}
	}
}

func TestLimitsHoldAcrossCaches(t *testing.T) {
	dir, opts := t.TempDir(), Options{Disk: 4 << 20, Memory: 1 << 20}
	var writers sync.WaitGroup
	for w := range 3 {
		c := open(t, dir, opts)
		writers.Go(func() {
			for i := range 200 {
				key, want := fmt.Sprint(w, "/", i), noise(i, sizes[i%len(sizes)])
				c.Put(key, want)
				if got, _ := c.Lookup(key); !bytes.Equal(got, want) || c.Stats().MemoryBytes > opts.Memory {
					t.Errorf("entry %s: got %d bytes, with %+v", key, len(got), c.Stats())
				}
			}
		})
	}
	writers.Wait()
	if _, size := entryFiles(dir); size > opts.Disk || size < opts.Disk/2 {
		t.Errorf("the directory holds %d bytes", size)
	}
	open(t, dir, Options{Disk: 1 << 20})
	if _, size := entryFiles(dir); size > 1<<20 {
		t.Errorf("after the limit was lowered, the directory holds %d bytes", size)
	}
}

func TestClearingTheDirectoryInUse(t *testing.T) {
	dir := t.TempDir()
	c := open(t, dir, Options{Disk: 1 << 30})
	for _, size := range sizes {
		key := fmt.Sprint(size)
		c.Put(key, noise(1, size))
		if got, ok := c.Lookup(key); !ok || len(got) != size {
			t.Errorf("%d bytes: got %d", size, len(got))
		}
		os.RemoveAll(dir)
	}
}

func TestOneFillOutlivesItsFirstCaller(t *testing.T) {
	c := open(t, "", Options{})
	var fills atomic.Int32
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		compute := func(ctx context.Context) ([]byte, error) {
			fills.Add(1)
			<-release
			return []byte("value"), ctx.Err()
		}
		impatient, giveUp := context.WithCancel(t.Context())
		go func() { _, _ = c.Get(impatient, "key", compute) }()
		synctest.Wait()
		go func() {
			if got, err := c.Get(t.Context(), "key", compute); string(got) != "value" || fills.Load() != 1 {
				t.Errorf("got %q and %v after %d fills", got, err, fills.Load())
			}
		}()
		synctest.Wait()
		giveUp()
		synctest.Wait()
		close(release)
		synctest.Wait()
	})
	if _, err := c.Get(t.Context(), "other", func(context.Context) ([]byte, error) { panic("bad input") }); err == nil {
		t.Error("a panic gave no error")
	}
}

// remote serves data and counts the bytes asked for. The first request breaks off halfway if flaky.
type remote struct {
	data    []byte
	fetched atomic.Int64
	flaky   atomic.Bool
}

func (r *remote) fetch(_ context.Context, off, length int64, consume func(io.Reader) error) error {
	r.fetched.Add(length)
	if r.flaky.Swap(false) {
		length /= 2
	}
	return consume(bytes.NewReader(r.data[off : off+length]))
}

func TestObjectReads(t *testing.T) {
	const size = 10<<20 + 77
	for _, opts := range []Options{{}, {Memory: 600 << 10}, {Memory: 1 << 20, Disk: 2 << 20}, {Memory: 64 << 20}, {Memory: 1 << 20, Disk: 64 << 20}} {
		c, source := open(t, t.TempDir(), opts), &remote{data: noise(1, size)}
		var readers sync.WaitGroup
		for seed := range 8 {
			readers.Go(func() {
				random, o := rand.New(rand.NewPCG(uint64(seed), 0)), c.Object("key", size, source.fetch)
				for range 30 {
					off := random.Int64N(size)
					got := make([]byte, random.Int64N(min(size-off, 1<<20)+1))
					o.Prefetch(random.Int64N(size), 1<<20)
					if err := o.Fill(t.Context(), got, off); err != nil || !bytes.Equal(got, source.data[off:][:len(got)]) {
						t.Errorf("%+v: wrong %d bytes at %d: %v", opts, len(got), off, err)
					}
				}
			})
		}
		readers.Wait()
		if fetched := source.fetched.Load(); opts.Memory > size && fetched > size {
			t.Errorf("%+v: fetched %d bytes of %d", opts, fetched, size)
		}
	}
}

func TestBrokenTransferKeepsNoPartialBlock(t *testing.T) {
	source := &remote{data: noise(1, 3*BlockSize)}
	source.flaky.Store(true)
	o := open(t, t.TempDir(), Options{Disk: 1 << 30, Memory: 1 << 30}).Object("key", 3*BlockSize, source.fetch)
	got := make([]byte, 3*BlockSize)
	if err := o.Fill(t.Context(), got, 0); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("got %v", err)
	}
	o.cache.running.Wait()
	if err := o.Fill(t.Context(), got, 0); err != nil || !bytes.Equal(got, source.data) {
		t.Fatalf("the second read is wrong: %v", err)
	}
}

func TestReadAheadGrowsOnlyForStreams(t *testing.T) {
	const step = 128 << 10
	var r ReadAhead
	var fetched int64
	unlimited := func(Stream) int64 { return 1 << 50 }
	for i := range int64(400) {
		if off, length := r.Observe(i*step, step, unlimited); length > 0 {
			fetched = off + length
		}
		if i%100 == 0 {
			if _, length := r.Observe(1<<40-i<<25, step, unlimited); length > 0 {
				t.Fatal("read ahead of a random read")
			}
		}
	}
	if ahead := fetched - 400*step; ahead < maxReadAhead/2 || ahead > maxReadAhead {
		t.Errorf("%d bytes ahead", ahead)
	}
}

func FuzzPack(f *testing.F) {
	h := headerOf(digestOf("old"), []byte("value"))
	f.Add(append(h[:], "value"...))
	f.Add(h[:20])
	f.Fuzz(func(t *testing.T, debris []byte) {
		c := open(t, t.TempDir(), Options{Disk: 1 << 30})
		if err := os.WriteFile(c.disk.packOf(digestOf("key")).path, debris, 0o600); err != nil {
			t.Fatal(err)
		}
		c.Put("key", []byte("fresh"))
		if got, _ := c.Lookup("key"); string(got) != "fresh" {
			t.Fatalf("got %q", got)
		}
	})
}
