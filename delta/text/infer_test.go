package text

import (
	"strings"
	"testing"
)

func TestInferenceNamesAnOddFirstOrLastRow(t *testing.T) {
	many := strings.Repeat("1,2.5,x\n", 3*blockLines)
	for name, c := range map[string]struct {
		rows string
		want []string
	}{
		"none":          {"1,2,x\n1,2,x\n1,2.5,x\n", nil},
		"in the middle": {many + "x,x,x\n" + many + "x,x,x\n", nil},
		"only values":   {"x,,\n,,\n,,x\n", nil},
		"units":         {"pcs,kg,\n" + many, []string{`line 2: this row makes column "a" a string rather than long, and likewise others (b)`}},
		"totals":        {many + "\nTotal,9,\n,,\n", []string{`line 49155: this row makes column "a" a string rather than long;`}},
		"both":          {",kg,\n1,2,x\nTotal,2,\n", []string{`line 2: this row makes column "b"`, `line 4: this row makes column "a"`}},
	} {
		f, err := Open(t.Context(), sourceOf(CSV, "a,b,c\n"+c.rows), nil, Options{})
		if err != nil || len(f.Warnings) != len(c.want) {
			t.Fatalf("%s: got %+v, %v; want %q", name, f, err, c.want)
		}
		for i, want := range c.want {
			if !strings.Contains(f.Warnings[i], want) {
				t.Errorf("%s: got %q, want %q", name, f.Warnings[i], want)
			}
		}
	}
}
