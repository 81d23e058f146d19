package text

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"deltafs/delta/schema"
)

// delimitedSurveyor finds the shapes of a block's first row, of its last, and of
// those between. A file's rows of units and totals are at its ends.
type delimitedSurveyor struct {
	grid
	*surveyor
	parts []part // in order
}

// part is the shape of a run of rows, and the line on which it starts.
type part struct {
	*shape
	line int64
}

func (s *delimitedSurveyor) parse(block []byte) (int, error) {
	s.parts = s.parts[:0]
	s.start(block)
	if err := s.split(len(block)); err != nil {
		return 0, err
	}
	rows, lo := len(s.lines), 0
	for _, hi := range []int{min(1, rows), rows - 1, rows} {
		if lo >= hi {
			continue
		}
		sh, err := s.survey(lo, hi)
		if err != nil {
			return 0, err
		}
		s.parts, lo = append(s.parts, part{sh, int64(s.lines[lo])}), hi
	}
	return s.line, nil
}

func (s *delimitedSurveyor) survey(lo, hi int) (*shape, error) {
	l, all := &s.file.layout, newRowShape(s.table)
	for c, field := range s.table.Fields {
		sh, err := all.member([]byte(field.Name))
		if err != nil {
			return nil, err
		}
		if !field.Type.Has(schema.Void) && !field.Type.Has(schema.Struct) {
			continue
		}
		for row := lo; row < hi; row++ {
			text := bytes.TrimSpace(s.text(s.spans[row*len(l.names)+l.fields[c]]))
			switch {
			case len(text) == 0:
			case field.Type.Kind == schema.Void:
				s.narrow(sh, text, numbers|moments|kindsOf(schema.Bool))
			default:
				s.json.ResetBytes(text)
				if err := s.json.finish(text, s.value(sh, 1)); err != nil {
					return nil, at(int(s.lines[row]), inColumn(field.Name, err))
				}
			}
		}
	}
	return all, nil
}

// inferDelimited replaces each Void in f.Schema by the type that the file shows.
func (f *File) inferDelimited(ctx context.Context) error {
	all, inner := newRowShape(f.Schema), newRowShape(f.Schema)
	var ends []part // the first row, and the last so far
	err := parseBlocks(ctx, f,
		func() *delimitedSurveyor {
			return &delimitedSurveyor{file: f, surveyor: newSurveyor(f, f.Schema, f.layout.mark)}
		},
		func(s *delimitedSurveyor, firstLine int64) (_ bool, err error) {
			for _, p := range s.parts {
				if len(ends) == 2 {
					ends, err = ends[:1], inner.merge(ends[1].shape)
				}
				ends = append(ends, part{p.shape, firstLine + p.line})
				if err = cmp.Or(err, all.merge(p.shape)); err != nil {
					break
				}
			}
			return true, err
		})
	if err != nil {
		return err
	}
	for _, end := range ends {
		if err := checkEndRow(end.shape, inner); err != nil {
			return f.explain(at(0, err), end.line)
		}
	}
	f.Schema = schema.New(all.field().Type.Fields)
	return nil
}

// checkEndRow refuses a row that makes strings of columns to which the inner rows
// give a type. It may hold units or totals, which would pass for data.
func checkEndRow(row, inner *shape) error {
	var lost []schema.Field
	for c, usual := range inner.fields {
		both := *usual
		both.narrowBy(row.fields[c])
		if field := usual.field(); field.Type.Kind != schema.Void && field.Type.Kind != schema.String && both.field().Type.Kind == schema.String {
			lost = append(lost, field)
		}
	}
	if len(lost) == 0 {
		return nil
	}
	columns := fmt.Sprintf("column %.100q a string rather than %s", lost[0].Name, lost[0].Type)
	if len(lost) > 1 {
		columns += fmt.Sprintf(", and likewise others%s", listColumns(schema.New(lost[1:])))
	}
	return reject("this row alone makes %s; if it holds units or totals, remove it, "+
		"and if it is data, give the type with create --schema or alter --add-column", columns)
}
