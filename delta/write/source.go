package write

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"

	"github.com/klauspost/compress/gzip"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/spill"
	"deltafs/delta/text"
)

// A source is an input file, and where its rows get each of the table's columns.
type source struct {
	*inputFile
	own      *schema.Schema // the file's columns
	portable bool           // Parquet that every Delta reader decodes
	text     *text.File
	meter    *meter // set once reading counts as progress

	*match
	constants map[int]column.Value // by field, from the path
	supplied  []int                // the fields in the file or its path
	computed  []int                // the generated fields in neither
}

// empty reports a text file with no rows from which to learn columns.
func (s *source) empty() bool { return !s.parquet && len(s.own.Fields) == 0 }

// explain names the file. Damage to an input is no fault of the table's.
func (s *source) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fault.Corrupt), errors.Is(err, fault.Unsupported):
		return fault.New(fault.Rejected, "%s: %v", s.name, err)
	default:
		return fmt.Errorf("%s: %w", s.name, err)
	}
}

// unnamedIndex matches the columns in which pandas saves row labels that are not data.
var unnamedIndex = regexp.MustCompile(`^__index_level_\d+__$`)

func (s *source) describe(ctx context.Context, table *schema.Schema, opts text.Options) error {
	if !s.parquet {
		if err := s.openText(ctx, table, opts); err != nil {
			return err
		}
		s.own = s.text.Schema
		return nil
	}
	file, err := s.openParquet(ctx)
	if err != nil {
		return err
	}
	defer file.close()
	own, err := file.Schema()
	if err == nil {
		err = schema.CheckNames(own.Fields)
	}
	if err != nil {
		return s.explain(err)
	}
	s.own = own.Without(slices.DeleteFunc(own.Names(), func(name string) bool {
		return !unnamedIndex.MatchString(name) || table != nil && table.Index(name) >= 0
	}))
	s.portable = !s.gzipped && len(s.own.Fields) == len(own.Fields) && portable(file.Meta)
	return nil
}

// stream is a file's bytes, gunzipped. It fails at its end if the file has changed.
type stream struct {
	io.Reader
	io.Closer
}

type watchedFile struct {
	source *source
	file   *os.File
}

func (w watchedFile) Read(p []byte) (int, error) {
	n, err := w.file.Read(p)
	w.source.meter.add(int64(n))
	if errors.Is(err, io.EOF) {
		if err := w.source.checkUnchanged(w.file); err != nil {
			return n, err
		}
	}
	return n, err
}

type gunzipped struct {
	name string
	r    *gzip.Reader
}

func (g gunzipped) Read(p []byte) (int, error) {
	n, err := g.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = notGzip(g.name, err)
	}
	return n, err
}

// notGzip doesn't wrap err, which a reader might take for the end of the file.
func notGzip(name string, err error) error {
	return fault.New(fault.Rejected, "%s is not a complete gzip file: %v", name, err)
}

func (s *source) openStream() (io.ReadCloser, error) {
	file, err := s.open()
	if err != nil {
		return nil, err
	}
	if !s.gzipped {
		return stream{watchedFile{s, file}, file}, nil
	}
	r, err := gzip.NewReader(watchedFile{s, file})
	if err != nil {
		_ = file.Close()
		return nil, notGzip(s.name, err)
	}
	return stream{gunzipped{s.name, r}, file}, nil
}

func (s *source) openText(ctx context.Context, table *schema.Schema, opts text.Options) (err error) {
	s.text, err = text.Open(ctx, text.Source{Name: s.name, Format: s.format, Open: s.openStream}, table, opts)
	return err
}

func (in *Input) streamText(ctx context.Context, src *source, deliver func(*column.Batch) error) error {
	if src.text == nil {
		opts := in.opts.Text
		opts.Infer = false
		if err := src.openText(ctx, in.target.Schema, opts); err != nil {
			return err
		}
	}
	src.meter = &in.meter
	for chunk, err := range src.text.Read(ctx) {
		if err != nil {
			return err
		}
		if chunk.Rows == 0 {
			continue
		}
		whole, err := in.complete(src, chunk.Batch, func(row int) string { return fmt.Sprintf("line %d", chunk.Line(row)) })
		if err != nil {
			return err
		}
		if err := deliver(whole); err != nil {
			return err
		}
	}
	return nil
}

// parquetFile is an open Parquet input.
type parquetFile struct {
	*pq.File
	file *os.File
}

func (p parquetFile) close() { _ = p.file.Close() } // it was only read

func (s *source) openParquet(ctx context.Context) (p parquetFile, err error) {
	if s.gzipped {
		p.file, err = s.gunzip()
	} else {
		p.file, err = s.open()
	}
	if err != nil {
		return p, err
	}
	bytes, err := pq.OSFile(p.file)
	if err == nil {
		p.File, err = pq.Open(ctx, bytes)
	}
	if err != nil {
		p.close()
	}
	return p, s.explain(err)
}

// gunzip unpacks the file to a temporary one, since Parquet is read from its end.
func (s *source) gunzip() (*os.File, error) {
	r, err := s.openStream()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	temp, err := spill.Temp("")
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(temp, r); err != nil {
		_ = temp.Close()
		return nil, err
	}
	return temp, nil
}

// bind opens a Parquet source to be read in the table's types.
func (s *source) bind(ctx context.Context) (parquetFile, *pq.Binding, error) {
	file, err := s.openParquet(ctx)
	if err != nil {
		return file, nil, err
	}
	binding, err := file.Bind(s.read, pq.BindOptions{Lossless: true})
	if err != nil {
		file.close()
	}
	return file, binding, s.explain(err)
}

func (in *Input) streamParquet(ctx context.Context, src *source, deliver func(*column.Batch) error) error {
	file, binding, err := src.bind(ctx)
	if err != nil {
		return err
	}
	defer file.close()
	var first int64
	for g := range file.RowGroups() {
		for b, err := range readGroup(ctx, binding, src.read, g, decodeMemory) {
			if err != nil {
				return src.explain(err)
			}
			whole, err := in.complete(src, b, rowsFrom(first))
			if err != nil {
				return err
			}
			if err := deliver(whole); err != nil {
				return err
			}
			first += int64(b.Rows)
			in.meter.add(int64(float64(src.info.Size()) * float64(b.Rows) / float64(file.Rows())))
		}
	}
	if src.gzipped {
		return nil
	}
	return src.checkUnchanged(file.file)
}

// rowsFrom numbers the rows of a batch as people count a file's: from 1.
func rowsFrom(first int64) func(int) string {
	return func(row int) string { return fmt.Sprintf("row %d", first+int64(row)+1) }
}
