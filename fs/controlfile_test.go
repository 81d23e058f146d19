package fs

import (
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
)

func TestControlLinesSplitAsInAShell(t *testing.T) {
	for line, want := range map[string][]string{
		"\ufeff run \r\n":                     nil,
		`--where "s LIKE 'a\_%'" -m fix\ #12`: {"--where", `s LIKE 'a\_%'`, "-m", "fix #12"},
		"'job 1' $HOME *.csv\n\n":             {"job 1", "$HOME", "*.csv"},
	} {
		if got, err := splitControlLine(line); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v", line, got, err)
		}
	}
	for _, line := range []string{"", " \n", "a\nb\n", `--where "a = 1`, "r\x00u\x00n\x00", "\xff"} {
		if got, err := splitControlLine(line); err == nil {
			t.Errorf("%q was taken as %q", line, got)
		}
	}
}

// Quoting a line's words again gives a line with the same words.
func FuzzControlLine(f *testing.F) {
	f.Add(`job --mode upsert --key a,b --where "x = 'it''s'" -m a\ b` + "\n")
	f.Fuzz(func(t *testing.T, line string) {
		words, err := splitControlLine(line)
		if err != nil || len(words) == 0 {
			return
		}
		again, err := splitControlLine("'' " + shellquote.Join(words...) + " ''")
		if err != nil || !slices.Equal(again[1:len(again)-1], words) || strings.ContainsAny(strings.Join(words, ""), "\n\x00") {
			t.Errorf("%q became %q, then %q: %v", line, words, again, err)
		}
	})
}
