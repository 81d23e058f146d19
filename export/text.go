package export

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"deltafs/cache"
	"deltafs/delta"
	"deltafs/delta/text"
	"deltafs/delta/view"
)

var textFormats = [...]text.Format{CSV: text.CSV, TSV: text.TSV, JSONL: text.JSONL, XLSX: text.Sheet}

// textSource is a view's rows in one text format.
type textSource struct {
	view    *view.View
	files   []view.File
	encoder *text.Encoder
}

func newTextSource(v *view.View, format Format) *textSource {
	return &textSource{v, slices.Collect(v.Files()), text.NewEncoder(v.Schema, textFormats[format])}
}

func (s *textSource) rendering(measure bool) *rendering {
	return &rendering{view: s.view, files: s.files, encoder: s.encoder, measure: measure}
}

// each calls use with every piece, in order.
func (s *textSource) each(ctx context.Context, measure bool, use func(*piece) error) error {
	r := s.rendering(measure).start(ctx, rowPlace{})
	defer r.stop()
	for {
		p, err := r.next(ctx)
		if err == io.EOF { // a wrapped one is a file that ended early
			return nil
		}
		if err == nil {
			err = use(p)
		}
		if err != nil {
			return err
		}
	}
}

// writeTo writes the header and the rows. The header waits for the first rows,
// so that a view that can't be read doesn't look empty.
func (s *textSource) writeTo(ctx context.Context, w io.Writer, progress delta.Progress) error {
	header := s.encoder.Header(nil)
	err := s.each(ctx, false, func(p *piece) error {
		defer p.release()
		progress(p.place.file, int64(len(s.files)))
		if len(header) > 0 {
			if _, err := w.Write(header); err != nil {
				return err
			}
			header = nil
		}
		_, err := w.Write(*p.text)
		return err
	})
	if err == nil && len(header) > 0 {
		_, err = w.Write(header)
	}
	return err
}

func streamText(ctx context.Context, v *view.View, format Format, w io.Writer) error {
	return writeText(ctx, v, format, w, func(_, _ int64) {})
}

func writeText(ctx context.Context, v *view.View, format Format, w io.Writer, progress delta.Progress) error {
	if format == XLSX {
		return writeWorkbook(ctx, v, w, progress)
	}
	return newTextSource(v, format).writeTo(ctx, w, progress)
}

// textMark says at which offset the text of a row starts.
type textMark struct {
	rowPlace
	offset int64
}

// markSpacing is the least text between two marks.
const markSpacing = 256 << 10

// measure returns marks from the first row to the end, whose offset is the size.
func (s *textSource) measure(ctx context.Context) ([]textMark, error) {
	offset := int64(len(s.encoder.Header(nil)))
	marks := []textMark{{offset: offset}}
	err := s.each(ctx, true, func(p *piece) error {
		if offset-marks[len(marks)-1].offset >= markSpacing {
			marks = append(marks, textMark{p.place, offset})
		}
		offset += int64(p.size)
		return nil
	})
	return append(marks, textMark{rowPlace{file: int64(len(s.files))}, offset}), err
}

// textFile keeps only the marks in the cache. Rendering again costs about what
// reading a cached copy would, and works for a view of any size.
func textFile(ctx context.Context, v *view.View, format Format, c *cache.Cache) (Content, error) {
	key := fmt.Sprintf("%s/%d/%s", format, text.EncoderVersion, v.Key())
	if format == XLSX {
		return workbookFile(ctx, v, c, key)
	}
	s := newTextSource(v, format)
	data, err := c.Get(ctx, key, func(ctx context.Context) ([]byte, error) {
		marks, err := s.measure(ctx)
		if err != nil {
			return nil, err
		}
		var data []byte
		for _, m := range marks {
			for _, n := range []int64{m.file, m.group, m.row, m.offset} {
				data = binary.LittleEndian.AppendUint64(data, uint64(n))
			}
		}
		return data, nil
	})
	if err != nil {
		return nil, err
	}
	var marks []textMark
	for m := range slices.Chunk(data, 32) {
		at := func(i int) int64 { return int64(binary.LittleEndian.Uint64(m[8*i:])) }
		marks = append(marks, textMark{rowPlace{at(0), at(1), at(2)}, at(3)})
	}
	return newRenderedFile(s, marks), nil
}
