package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// Contract tests what package store promises, on an empty store of any kind.
func Contract(t *testing.T, root *store.Store) {
	for name, test := range map[string]func(*testing.T, *store.Store){
		"absent": testAbsent, "keys": testKeys, "listing": testListing, "pages": testPages,
		"ranges": testRanges, "racing creates": testRacingCreates, "large": testLarge, "abort": testAbort, "streams": testStreams,
	} {
		t.Run(name, func(t *testing.T) { test(t, root.Sub(store.Key(name))) })
	}
}

// Noise returns n bytes that are the same for the same seed.
func Noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // never fails
	return data
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantKind(t *testing.T, what string, err error, kind fault.Kind) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("%s: got %v, want %v", what, err, kind)
	}
}

func wantContent(t *testing.T, s *store.Store, key store.Key, want []byte) {
	t.Helper()
	if got, err := s.ReadAll(t.Context(), key); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%q: got %d bytes, %v; want the %d that were written", key, len(got), err, len(want))
	}
}

// wantListing marks directories with a final slash.
func wantListing(t *testing.T, s *store.Store, dir store.Key, opts store.ListOptions, want ...store.Key) {
	t.Helper()
	var got []store.Key
	for o, err := range s.List(t.Context(), dir, opts) {
		must(t, err)
		if o.IsDir {
			o.Key += "/"
		}
		got = append(got, o.Key)
	}
	if !slices.Equal(got, want) {
		t.Errorf("list %q %+v:\n got %.2000s\nwant %.2000s", dir, opts, fmt.Sprintf("%q", got), fmt.Sprintf("%q", want))
	}
}

// putAll stores each key's own text under it.
func putAll(t *testing.T, s *store.Store, keys ...store.Key) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for _, key := range keys {
		group.Go(func() error { return s.Put(t.Context(), key, []byte(key)) })
	}
	must(t, group.Wait())
}

var recursive = store.ListOptions{Recursive: true}

func testAbsent(t *testing.T, s *store.Store) {
	ctx := t.Context()
	wantListing(t, s, "", recursive)
	putAll(t, s, "dir/file")
	for _, key := range []store.Key{"missing", "dir/fil", "dir/file/below"} {
		_, err := s.Stat(ctx, key)
		wantKind(t, "stat", err, fault.NotFound)
		_, err = s.ReadAll(ctx, key)
		wantKind(t, "read", err, fault.NotFound)
		r, err := s.OpenAt(ctx, key, 10)
		if err == nil {
			_, err = r.ReadAt(ctx, make([]byte, 5), 2)
		}
		wantKind(t, "read a range", err, fault.NotFound)
	}
	must(t, s.Delete(ctx, []store.Key{"missing"}))
	must(t, s.Delete(ctx, []store.Key{"missing", "gone/too"}))
	wantKind(t, "delete outside", s.Delete(ctx, []store.Key{"dir/file", "../x"}), fault.Denied)
	wantListing(t, s, "", recursive, "dir/file")
}

func testKeys(t *testing.T, s *store.Store) {
	keys := []store.Key{
		"ts=2024-01-01 10%3A00%3A00/f", "p=a%2Fb/f", "p=100%/f", "p=a#b/f", "p=a?b/f", "p=a+b/f", "p=a b/f",
		"p=广东 é😀/f", `p=<"a'&>/f`, "p=a;b,c:d@e$f=g/f", "p=~!(*)[]/f", "raw__0x41__",
	}
	putAll(t, s, keys...)
	slices.Sort(keys)
	wantListing(t, s, "", recursive, keys...)
	for i, key := range keys {
		wantContent(t, s, key, []byte(key))
		wantListing(t, s, "", store.ListOptions{Recursive: true, After: key}, keys[i+1:]...)
		if dir, _ := path.Split(string(key)); dir != "" {
			wantListing(t, s, store.Key(dir), store.ListOptions{}, key)
		}
	}
	must(t, s.Delete(t.Context(), keys[:1]))
	must(t, s.Delete(t.Context(), keys[1:]))
	wantListing(t, s, "", recursive)
}

func testListing(t *testing.T, s *store.Store) {
	putAll(t, s, "a/1", "a/2", "a/b/3", "a/c", "ab/4", "z")
	wantListing(t, s, "", store.ListOptions{}, "a/", "ab/", "z")
	wantListing(t, s, "a", store.ListOptions{NamesOnly: true}, "a/1", "a/2", "a/b/", "a/c")
	wantListing(t, s, "a", store.ListOptions{After: "a/1"}, "a/2", "a/b/", "a/c")
	wantListing(t, s, "a", store.ListOptions{After: "a/15"}, "a/2", "a/b/", "a/c")
	wantListing(t, s, "a", recursive, "a/1", "a/2", "a/b/3", "a/c")
	wantListing(t, s.Sub("a"), "", store.ListOptions{After: "2", Recursive: true}, "b/3", "c")
	for listed, err := range s.List(t.Context(), "ab", store.ListOptions{}) {
		must(t, err)
		found, err := s.Stat(t.Context(), listed.Key)
		must(t, err)
		for _, o := range []store.Object{listed, found} {
			if o.Size != int64(len("ab/4")) || time.Since(o.ModTime).Abs() > time.Hour || o.ETag != found.ETag {
				t.Errorf("listed as %+v, and stat gives %+v", listed, found)
			}
		}
	}
}

func testPages(t *testing.T, s *store.Store) {
	keys := make([]store.Key, 1100)
	for i := range keys {
		keys[i] = store.Key(fmt.Sprintf("log/%05d", i))
	}
	var below []store.Key
	for i := range 40 {
		below = append(below, store.Key(fmt.Sprintf("p=%02d/a", i)), store.Key(fmt.Sprintf("p=%02d/b/c", i)), store.Key(fmt.Sprintf("p=%02dz", i)))
	}
	putAll(t, s, slices.Concat(keys, below)...)
	wantListing(t, s, "", recursive, slices.Concat(keys, below)...)
	wantListing(t, s, "log", store.ListOptions{}, keys...)
	wantListing(t, s, "log", store.ListOptions{After: keys[20]}, keys[21:]...)
	must(t, s.Delete(t.Context(), slices.Concat(keys[1:], below)))
	wantListing(t, s, "", recursive, keys[0])
}

func testRanges(t *testing.T, s *store.Store) {
	for _, size := range []int{0, 1, 1000} {
		data, key := Noise(1, size), store.Key(fmt.Sprint(size))
		must(t, s.Put(t.Context(), key, []byte("replaced")))
		must(t, s.Put(t.Context(), key, data))
		wantContent(t, s, key, data)
		r, err := s.OpenAt(t.Context(), key, -1)
		must(t, err)
		for _, span := range [][2]int{{0, 1}, {0, 1000}, {10, 20}, {999, 1}, {990, 20}, {1000, 1}, {2000, 1}} {
			got, want := make([]byte, span[1]), make([]byte, span[1])
			n, err := r.ReadAt(t.Context(), got, int64(span[0]))
			wantN, wantErr := bytes.NewReader(data).ReadAt(want, int64(span[0]))
			if n != wantN || !errors.Is(err, wantErr) || !bytes.Equal(got, want) {
				t.Errorf("%v of %d bytes: got %d, %v; want %d, %v", span, size, n, err, wantN, wantErr)
			}
		}
		must(t, r.Close())
	}
}

func testRacingCreates(t *testing.T, s *store.Store) {
	must(t, s.CheckConditionalWrites(t.Context()))
	var rounds errgroup.Group
	keys := make([]store.Key, 20)
	for round := range keys {
		key := store.Key(fmt.Sprintf("%02d.json", round))
		keys[round] = key
		rounds.Go(func() error {
			var racers sync.WaitGroup
			results := make([]error, 4)
			for i := range results {
				racers.Go(func() { results[i] = s.PutIfAbsent(t.Context(), key, Noise(byte(i), 1000)) })
			}
			racers.Wait()
			winner := slices.Index(results, nil)
			for i, err := range results {
				if i != winner && !errors.Is(err, fault.Exists) || winner < 0 {
					return fmt.Errorf("%s: want one winner, and the rest told that it exists; got %v", key, results)
				}
			}
			wantContent(t, s, key, Noise(byte(winner), 1000))
			return nil
		})
	}
	must(t, rounds.Wait())
	wantListing(t, s, "", recursive, keys...)
}

// largeSize takes more than one part in every cloud.
const largeSize = 17<<20 + 5

func testLarge(t *testing.T, s *store.Store) {
	for _, size := range []int{0, 16 << 20, largeSize} {
		data, key := Noise(2, size), store.Key(fmt.Sprint("p=a%2Fb c/", size))
		w, err := s.Create(t.Context(), key)
		must(t, err)
		_, err = io.Copy(w, io.LimitReader(bytes.NewReader(data), int64(size)))
		must(t, err)
		_, err = s.Stat(t.Context(), key)
		wantKind(t, "before commit", err, fault.NotFound)
		must(t, w.Commit())
		w.Abort()
		wantContent(t, s, key, data)
	}
}

func testStreams(t *testing.T, s *store.Store) {
	stream := func(data []byte, replace bool) error {
		w, err := s.Stream(t.Context(), "file", replace)
		must(t, err)
		defer w.Abort()
		for piece := range slices.Chunk(data, 1<<20) {
			_, err = w.Write(piece)
			must(t, err)
		}
		return w.Commit()
	}
	first, second := Noise(3, 100), Noise(4, 9<<20)
	must(t, stream(first, false))
	wantKind(t, "a second stream", stream(second, false), fault.Exists)
	wantContent(t, s, "file", first)
	must(t, stream(second, true))
	wantContent(t, s, "file", second)
	wantListing(t, s, "", recursive, "file")
}

func testAbort(t *testing.T, s *store.Store) {
	for _, size := range []int{10, 9 << 20} {
		for _, cancelled := range []bool{false, true} {
			ctx, cancel := context.WithCancel(t.Context())
			w, err := s.Create(ctx, "file")
			must(t, err)
			_, err = w.Write(make([]byte, size))
			must(t, err)
			if !cancelled {
				w.Abort()
			}
			cancel()
			if w.Commit() == nil {
				t.Error("an abandoned object was committed")
			}
			wantListing(t, s, "", recursive)
		}
	}
}
