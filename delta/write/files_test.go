package write

import (
	"slices"
	"testing"

	"deltafs/delta"
)

func FuzzDirectory(f *testing.F) {
	f.Add("dt", "2024-06-01 10:00")
	f.Add("a=b", "50%/x+y")
	f.Fuzz(func(t *testing.T, column, text string) {
		parseDirectory(column + "=" + text)
		got, ok := parseDirectory(delta.EscapePathName(column) + "=" + delta.EscapePathName(text))
		if ok != (column != "") || got.column != column || got.text != text {
			t.Errorf("%q=%q came back as %+v", column, text, got)
		}
	})
}

func FuzzDeclaredLengths(f *testing.F) {
	const nested = "struct<string:decimal(5,2),b:map<string,varchar(5)>,c:array<CHAR(2)>>"
	if got := declaredLengths(nested); !slices.Equal(got, []int{0, 5, 2}) {
		f.Errorf("got %v", got)
	}
	f.Add(nested)
	f.Fuzz(func(t *testing.T, declared string) {
		if got := declaredLengths(declared); len(got) > len(declared) {
			t.Errorf("%q has %d strings", declared, len(got))
		}
	})
}
