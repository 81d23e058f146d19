package export

import (
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/schema"
	"deltafs/delta/store"
	"deltafs/delta/view"
)

// FuzzNames checks that any text gives names that are safe, and that a partition
// directory reads back as its column and value.
func FuzzNames(f *testing.F) {
	for _, seed := range []string{"10:00", "a%3Ab", "../..", "_x", "广东", "\xff\x00", "NULL", delta.NullPartition, strings.Repeat("é", 300)} {
		f.Add("p", seed)
		f.Add(seed, "v")
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		checkSafe := func(made string) {
			if made == "" || len(made) > maxName || made != visible(made) || !utf8.ValidString(made) || strings.ContainsFunc(made, unsafeInName) {
				t.Fatalf("unsafe name %q", made)
			}
		}
		twin := view.File{URI: store.URI(value)}
		files := fileNames([]view.File{twin, twin}, name)
		if checkSafe(files[0]); files[0] == files[1] {
			t.Fatalf("two files are named %q", files[0])
		}

		dir, ok := directoryName(schema.Field{Name: name, Type: schema.Of(schema.Binary)}, column.Value{Bytes: value})
		if !ok {
			return
		}
		checkSafe(dir)
		left, right, _ := strings.Cut(dir, "=")
		gotName, _ := url.PathUnescape(left)
		gotValue, _ := url.PathUnescape(right)
		if gotName != name || gotValue != value || gotValue == delta.NullPartition {
			t.Fatalf("%q = %q became %q", name, value, dir)
		}
	})
}
