package fs

import (
	"fmt"
	"strings"
	"testing"
)

// A name that parses is the only spelling of its meaning.
func FuzzNames(f *testing.F) {
	for _, seed := range []string{"0", "7.csv", "6..7", "07", "+1", "1...2", "-1..0", "9223372036854775808", "a.b.parquet", ".xlsx", "1.", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		stem, format := cutFormat(name)
		if !strings.HasPrefix(name, stem) || (format == nil) != (stem == name) {
			t.Errorf("cutFormat(%q) = %q, %v", name, stem, format)
		}
		older, newer, ok := parseRange(stem)
		single := older == newer-1 && stem == fmt.Sprint(newer)
		pair := older >= 0 && stem == fmt.Sprint(older, "..", newer)
		if ok && (newer < 0 || !single && !pair) {
			t.Errorf("parseRange(%q) = %d, %d", stem, older, newer)
		}
	})
}
