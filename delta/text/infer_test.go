package text

import (
	"strings"
	"testing"
)

func TestInferenceRefusesAnOddFirstOrLastRow(t *testing.T) {
	many := strings.Repeat("1,2.5,x\n", 3*blockLines)
	for name, c := range map[string]struct {
		rows string
		want string
	}{
		"none":          {"1,2,x\n1,2,x\n1,2.5,x\n", ""},
		"in the middle": {many + "x,x,x\n" + many + "x,x,x\n", ""},
		"only values":   {"x,,\n,,\n,,x\n", ""},
		"units":         {"pcs,kg,\n" + many, `line 2: this row alone makes column "a" a string rather than long, and likewise others (b)`},
		"totals":        {many + "\nTotal,9,\n,,\n", `line 49155: this row alone makes column "a" a string rather than long;`},
		"both":          {",kg,\n1,2,x\nTotal,2,\n", `line 2: this row alone makes column "b"`},
	} {
		_, err := Open(t.Context(), sourceOf(CSV, "a,b,c\n"+c.rows), nil, Options{})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
