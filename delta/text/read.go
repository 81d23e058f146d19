package text

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// Source is a text file that can be read more than once.
type Source struct {
	Name   string // for messages
	Format Format
	Open   func() (io.ReadCloser, error) // returns its uncompressed bytes
}

// File is a text file whose columns are known.
type File struct {
	// Schema has the columns that the file supplies: the table's, in its types
	// and spelling, and any that were inferred. An inferred column that holds
	// only nulls is Void.
	Schema *schema.Schema

	source  Source
	options Options
	layout  layout // of CSV and TSV
}

// Chunk is a run of a file's rows, valid until the next iteration.
type Chunk struct {
	*column.Batch
	firstLine int64
	lines     []int32
}

// Line returns the line of the file on which a row starts, counting from 1.
func (c Chunk) Line(row int) int64 { return c.firstLine + int64(c.lines[row]) }

// Open finds which of table's columns a file has. With a nil table, every column
// is inferred. Inference reads the whole file, and so does JSON Lines that never
// mentions one of the columns.
func Open(ctx context.Context, source Source, table *schema.Schema, options Options) (*File, error) {
	if table == nil {
		table, options.Infer = schema.New(nil), true
	}
	f := &File{source: source, options: options}
	open := f.openDelimited
	if source.Format == JSONL {
		open = f.openJSONL
	}
	if err := open(ctx, table); err != nil {
		return nil, err
	}
	if err := schema.CheckNames(f.Schema.Fields); err != nil {
		return nil, f.explain(err, 1)
	}
	return f, nil
}

// Read parses the file on every core and yields its rows in order.
func (f *File) Read(ctx context.Context) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		err := parseBlocks(ctx, f, f.newDecoder, func(d decoder, firstLine int64) (bool, error) {
			chunk := d.chunk()
			chunk.firstLine = firstLine
			return chunk.Rows == 0 || yield(chunk, nil), nil
		})
		if err != nil {
			yield(Chunk{}, err)
		}
	}
}

// A decoder is a parser that makes a batch of its block.
type decoder interface {
	parser
	chunk() Chunk
}

func (f *File) newDecoder() decoder {
	if f.source.Format == JSONL {
		return &jsonlDecoder{shredder: newShredder(f.Schema, newScalars(f.options, markOf(f.options)))}
	}
	return newDelimitedDecoder(f)
}

// open returns the file's bytes after any byte order mark.
func (f *File) open() (*bufio.Reader, io.Closer, error) {
	stream, err := f.source.Open()
	if err != nil {
		return nil, nil, err
	}
	r := bufio.NewReader(stream)
	const bom = "\uFEFF"
	start, err := r.Peek(len(bom))
	if string(start) == bom {
		_, err = r.Discard(len(bom))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, errors.Join(f.explain(err, 1), stream.Close())
	}
	return r, stream, nil
}

// placed is an error at a line of a block, counted from 0, and perhaps a column.
type placed struct {
	line   int
	column string
	err    error
}

func (p *placed) Error() string { return p.err.Error() }
func (p *placed) Unwrap() error { return p.err }

// at gives err a line, keeping any column that it names.
func at(line int, err error) error {
	if p, ok := errors.AsType[*placed](err); ok {
		return &placed{line, p.column, p.err}
	}
	return &placed{line: line, err: err}
}

// inColumn gives err a column, unless it already names a deeper one.
func inColumn(name string, err error) error {
	if p, ok := errors.AsType[*placed](err); ok {
		return p
	}
	return &placed{column: name, err: err}
}

func reject(format string, args ...any) error { return fault.New(fault.Rejected, format, args...) }

// explain names the file, and the place in it, of an error in the block that
// starts at firstLine.
func (f *File) explain(err error, firstLine int64) error {
	p, ok := errors.AsType[*placed](err)
	if !ok {
		return fmt.Errorf("%s: %w", f.source.Name, err)
	}
	place := fmt.Sprintf("%s, line %d", f.source.Name, firstLine+int64(p.line))
	if p.column != "" {
		place += fmt.Sprintf(", column %.100q", p.column)
	}
	if _, kinded := errors.AsType[fault.Kind](p.err); !kinded {
		return reject("%s: %w", place, p.err)
	}
	return fmt.Errorf("%s: %w", place, p.err)
}
