package text

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// fieldByField is records.next without simpleFields.
func fieldByField(r *records, fields []span) ([]span, error) {
	for {
		field, end, err := r.field()
		if err != nil {
			return fields, err
		}
		if fields = append(fields, field); end == len(r.data) || r.data[end] != r.delimiter {
			r.endRecord(end)
			return fields, nil
		}
		r.pos = end + 1
	}
}

func TestRecordsSplitTheSameAWindowAtATime(t *testing.T) {
	for seed := range uint64(3000) {
		rng := rand.New(rand.NewPCG(seed, 4))
		d := dialect{delimiter: ",;\t|\x01"[rng.IntN(5)], quoting: []Quoting{DoubledQuotes, DoubledQuotes, BackslashQuotes, NoQuotes}[rng.IntN(4)]}
		pick := func(from ...string) string { return from[rng.IntN(len(from))] }
		var text string
		for delimiter := string(d.delimiter); len(text) < 600; text += pick(delimiter, delimiter, delimiter, "\n", "\r\n", "\r") {
			quote := pick("", `"`)
			text += quote
			for range rng.IntN(1 << rng.IntN(8)) {
				if text += pick("a", "é", "-", "#", "\x0e"); rng.IntN(30) == 0 {
					text += pick(`""`, "\x00", "\t", `\\`, map[string]string{`"`: delimiter + "\n"}[quote])
				}
			}
			text += quote
		}
		text = text[:len(text)-rng.IntN(3)]
		quick, slow := records{dialect: d, data: []byte(text)}, records{dialect: d, data: []byte(text)}
		for slow.more() {
			got, err := quick.next(nil)
			want, wantErr := fieldByField(&slow, nil)
			if fmt.Sprint(got, err, quick.pos, quick.line) != fmt.Sprint(want, wantErr, slow.pos, slow.line) {
				t.Fatalf("seed %d, line %d of %q: got %v (%v), want %v (%v)", seed, slow.line, text, got, err, want, wantErr)
			}
			if err != nil {
				break
			}
		}
	}
}
