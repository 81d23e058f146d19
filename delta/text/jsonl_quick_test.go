package text

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"unicode/utf8"

	"deltafs/delta/column/columntest"
	"deltafs/delta/schema"
)

const quickColumns = "s STRING, n INT, f DOUBLE, b BOOLEAN, d DATE, m DECIMAL(6,2), a ARRAY<INT>"

var quickLines = []string{
	`{"s":"plain and long","n":-12,"f":1.5,"b":true,"d":"2024-06-02","m":0.25,"a":[1,2]}`,
	`{ "N" : "7" , "\u0073": "a\n\ud83d\ude00", "f": 1e+3, "a": null, "m": 100 }`,
	`{"d":null,"s":12,"b":false,"n":0,"f":-0.30000000000000004}`,
	`{"s":"","n":""}`, `{"d":2024-06-02}`, `{"n":1,}`, `{"n":1,"n":2}`, `{}`,
}

// checkQuickRow holds quickRow to what structValue makes of a line.
func checkQuickRow(t *testing.T, table *schema.Schema, line []byte) {
	t.Helper()
	if line = bytes.TrimSpace(line); len(line) == 0 || bytes.ContainsAny(line, "\r\n") {
		return
	}
	quick, full := newShredder(table, newScalars(Options{}, markPlain)), newShredder(table, newScalars(Options{}, markPlain))
	quick.reset(utf8.Valid(line))
	full.reset(utf8.Valid(line))
	ok, err := quick.quickRow(line), full.json.object(line, func() error { return full.structValue(full.root, 0) })
	if ok != (err == nil) || ok && spell(quick.batch(1)) != spell(full.batch(1)) {
		t.Fatalf("%q: quickRow reports %v, structValue %v, or their rows differ", line, ok, err)
	}
}

func TestQuickRowAgreesOnDamagedLines(t *testing.T) {
	const damage = "{}[]\",: \t\\0123-+.eEnu\x00\xff"
	table, rng := columntest.Schema(t, quickColumns), rand.New(rand.NewPCG(1, 2))
	for i := range 40_000 {
		line := []byte(quickLines[i%len(quickLines)])
		for range rng.IntN(3) {
			at := rng.IntN(len(line))
			line = slices.Replace(line, at, at+rng.IntN(2), []byte{damage[rng.IntN(len(damage))]}[:rng.IntN(2)]...)
		}
		checkQuickRow(t, table, line)
	}
}

func FuzzQuickRow(f *testing.F) {
	table := columntest.Schema(f, quickColumns)
	for _, line := range quickLines {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, line []byte) { checkQuickRow(t, table, line) })
}
