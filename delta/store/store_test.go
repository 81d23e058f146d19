package store_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"deltafs/delta/fault"
	"deltafs/delta/store"
	"deltafs/delta/store/storetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestContract(t *testing.T) { storetest.Contract(t, storetest.Temp(t)) }

func TestParseLocation(t *testing.T) {
	for text, want := range map[string]string{
		"/a/../b/100%":                         "/b/100%",
		"file:///a%20b":                        "/a b",
		"file:/a":                              "/a",
		"S3A://lake/a/b/?region=x":             "s3://lake/a/b",
		"gs://lake":                            "gs://lake",
		"azblob://c/a#b%25":                    "az://c/a#b%25",
		"abfs://c@acct.dfs.core.windows.net/t": "abfss://c@acct.dfs.core.windows.net/t",
	} {
		if l, err := store.ParseLocation(text); err != nil || l.String() != want {
			t.Errorf("%s: got %s, %v; want %s", text, l, err, want)
		}
	}
	for _, text := range []string{
		"", "s3://key:SECRET@lake/t", "s3://key:SEC/RET@lake/t", "az://c/t?sv=1&sig=SECRET", "s3:///t", "file://host/t",
		"s3://lake/t?endpoint=http://user:SECRET@127.0.0.1", "s3://lake/100%",
	} {
		if _, err := store.ParseLocation(text); !errors.Is(err, fault.Usage) || strings.Contains(err.Error(), "SEC") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestKeyOf(t *testing.T) {
	dir := t.TempDir()
	must(t, os.MkdirAll(dir+"/real/p=1", 0o755))
	must(t, os.Symlink("real", dir+"/link"))
	for _, root := range []string{"/real", "/link"} {
		s := storetest.Open(t, dir+root)
		for uri, want := range map[string]store.Key{
			"a+b.parquet": "a+b.parquet", "p=a%252Fb/f": "p=a%2Fb/f", "./a//b": "a/b", "t=10:00/f": "t=10:00/f",
			"file://" + dir + "/real/p=1/f": "p=1/f", "file:" + dir + "/link/p=1/f": "p=1/f", dir + "/real/%66": "f",
			"../f": "", "a/%2E%2E/../f": "", dir + "/really/f": "", "s3://lake" + dir + "/real/f": "", ".": "",
		} {
			if key, inside, err := s.KeyOf(store.URI(uri)); err != nil || key != want || inside != (want != "") {
				t.Errorf("%s: got %q, %v, %v; want %q", uri, key, inside, err, want)
			}
		}
	}
}

func FuzzKeyOf(f *testing.F) {
	for _, seed := range []string{"a/b", "p=a%2Fb/../f", "file:///t/x", "s3://b/k?sig=1", "%", "a:/b", "abfss://c@a.dfs.x/y"} {
		f.Add(seed)
	}
	s := storetest.Open(f, "/t")
	f.Fuzz(func(t *testing.T, text string) {
		if l, err := store.ParseLocation(text); err == nil && !path.IsAbs(l.Path) {
			t.Fatalf("%q has the path %q", text, l.Path)
		}
		key, inside, _ := s.KeyOf(store.URI(text))
		if !inside || strings.Contains(string(key), "\x00") {
			return
		}
		if again, _, err := s.KeyOf(store.URIOf(key)); !filepath.IsLocal(string(key)) || err != nil || again != key {
			t.Fatalf("%q gave the key %q, and then %q, %v", text, key, again, err)
		}
	})
}

func TestNothingOutsideTheRootIsReadOrDeleted(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	all := storetest.Open(t, dir)
	must(t, all.Put(ctx, "other/f", []byte("outside")))
	must(t, all.Put(ctx, "table/own", []byte("inside")))
	must(t, os.Symlink("../other", dir+"/table/escape"))
	must(t, os.Symlink("own", dir+"/table/alias"))
	read := func(s *store.Store, uri store.URI) (string, error) {
		where, key, err := s.Resolve(ctx, uri)
		if err != nil {
			return "", err
		}
		data, err := where.ReadAll(ctx, key)
		return string(data), err
	}
	allowing, err := store.Open(ctx, dir+"/table", store.Options{AllowExternal: []string{dir + "/other"}})
	must(t, err)
	for _, uri := range []store.URI{"../other/f", "escape/f", store.URI("file://" + dir + "/other/f")} {
		if _, err := read(all.Sub("table"), uri); !errors.Is(err, fault.Denied) || !strings.HasSuffix(err.Error(), "--allow-external "+dir+"/other") {
			t.Errorf("%s: got %v", uri, err)
		}
		if got, err := read(allowing, uri); got != "outside" {
			t.Errorf("%s, allowed: got %q, %v", uri, got, err)
		}
	}
	if got, err := read(all.Sub("table"), "alias"); got != "inside" {
		t.Errorf("a link within the table: got %q, %v", got, err)
	}
	if err := allowing.Delete(ctx, []store.Key{"escape/f"}); !errors.Is(err, fault.Denied) {
		t.Errorf("delete through a link: got %v", err)
	}
	for o, err := range allowing.List(ctx, "", store.ListOptions{Recursive: true}) {
		if err != nil || o.Link != (o.Key == "alias") || strings.HasPrefix(string(o.Key), "escape") {
			t.Errorf("listed %+v, %v", o, err)
		}
	}
}

func TestOddLocalFilesAreRefusedAtOnce(t *testing.T) {
	s := storetest.Temp(t)
	must(t, syscall.Mkfifo(s.Name("fifo"), 0o600))
	must(t, s.Put(t.Context(), "huge", nil))
	must(t, os.Truncate(s.Name("huge"), store.MaxReadAll+1))
	for key, want := range map[store.Key]fault.Kind{"fifo": fault.NotFound, "huge": fault.TooLarge} {
		if _, err := s.ReadAll(t.Context(), key); !errors.Is(err, want) {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestReadFromAFile(t *testing.T) {
	s, data := storetest.Temp(t), storetest.Noise(1, 9<<20)
	must(t, s.Put(t.Context(), "source", data))
	source, err := os.Open(s.Name("source"))
	must(t, err)
	defer source.Close()
	w, err := s.Create(t.Context(), "copy")
	must(t, err)
	for _, part := range []io.Reader{io.LimitReader(source, 4<<20+1), source} {
		_, err = w.(io.ReaderFrom).ReadFrom(part)
		must(t, err)
	}
	must(t, w.Commit())
	if got, err := s.ReadAll(t.Context(), "copy"); !bytes.Equal(got, data) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestPrune(t *testing.T) {
	s := storetest.Temp(t)
	must(t, os.MkdirAll(s.Name("a/b/c"), 0o755))
	must(t, os.MkdirAll(s.Name("d/e"), 0o755))
	must(t, s.Put(t.Context(), "d/f", nil))
	removed, err := s.Prune(t.Context(), []store.Key{"a/b/c", "d/e", "missing"})
	if left, _ := filepath.Glob(s.Name("*/*")); err != nil || removed != 4 || len(left) != 1 {
		t.Errorf("removed %d, %v; left %v", removed, err, left)
	}
}
