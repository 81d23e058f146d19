package text

import (
	"bytes"
	"context"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"deltafs/delta/schema"
)

// openJSONL surveys the file, since any line may bring a new key.
func (f *File) openJSONL(ctx context.Context, table *schema.Schema) error {
	all := newRowShape(table)
	err := parseBlocks(ctx, f,
		func() *jsonlSurveyor { return &jsonlSurveyor{surveyor: newSurveyor(f, table, markOf(f.options))} },
		func(s *jsonlSurveyor, _ int64) (bool, error) {
			err := all.merge(s.row)
			return f.options.Infer || len(all.fields) < len(table.Fields), err
		})
	f.Schema = schema.New(all.columns())
	if err == nil && len(table.Fields)+len(all.fields) == 0 {
		return f.explain(reject("it is empty, so it shows no columns"), 1)
	}
	return err
}

type jsonlSurveyor struct {
	*surveyor
	row *shape
}

func (s *jsonlSurveyor) parse(block []byte) (int, error) {
	s.row = newRowShape(s.table)
	return eachLine(block, func(text []byte, _ int) error {
		return s.json.object(text, func() error { return s.object(s.row, 0) })
	})
}

// jsonlDecoder turns blocks of JSON Lines into batches.
type jsonlDecoder struct {
	*shredder
	lines []int32
}

func (d *jsonlDecoder) chunk() Chunk { return Chunk{Batch: d.batch(len(d.lines)), lines: d.lines} }

func (d *jsonlDecoder) parse(block []byte) (int, error) {
	d.reset(utf8.Valid(block))
	d.lines = d.lines[:0]
	quick := mostlyFlat(d.root)
	return eachLine(block, func(text []byte, line int) error {
		d.lines = append(d.lines, int32(line))
		if quick && d.quickRow(text) {
			return nil
		}
		err := d.json.object(text, func() error { return d.structValue(d.root, 0) })
		if quick && err == nil { // quickRow has left part of a row
			return reject("%.60q is not valid JSON", text)
		}
		return err
	})
}

// object points r at a line, and has read consume it.
func (r *jsonReader) object(line []byte, read func() error) error {
	if r.ResetBytes(line); r.Next() != jx.Object {
		return errNotObject(line)
	}
	return r.finish(line, read())
}

// eachLine calls read with each line that isn't blank.
func eachLine(block []byte, read func(text []byte, line int) error) (lines int, err error) {
	for chunk := range bytes.Lines(block) {
		chunk = bytes.TrimSuffix(bytes.TrimSuffix(chunk, []byte("\n")), []byte("\r"))
		for text := range bytes.SplitSeq(chunk, []byte("\r")) {
			if text = bytes.TrimSpace(text); len(text) > 0 {
				if err := read(text, lines); err != nil {
					return lines, at(lines, err)
				}
			}
			lines++
		}
	}
	return lines, nil
}

func errNotObject(line []byte) error {
	switch {
	case !utf8.Valid(line):
		return errNotUTF8(line)
	case line[0] == '[':
		return reject("expected one JSON object on each line, found an array; convert it with jq -c '.[]'")
	default:
		return reject("expected one JSON object on each line, found %.60q", line)
	}
}
