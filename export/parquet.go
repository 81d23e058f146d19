package export

import (
	"context"
	"io"
	"slices"
	"sync/atomic"

	"deltafs/cache"
	"deltafs/delta/ahead"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/view"
)

// MaxChunks is the most column chunks (row groups times leaf columns) in a view
// as one Parquet file. Its footer describes them all, and readers load that whole.
const MaxChunks = 1_000_000

// filesAtOnce is how many stored files are open while one file is made of them.
const filesAtOnce = 32

func parquetFile(ctx context.Context, v *view.View, c *cache.Cache) (Content, error) {
	s, files, err := spliceAll(ctx, v, c)
	if err != nil {
		return nil, err
	}
	p := &plan{splicer: s, files: files}
	footer, err := p.start().addAll(ctx, files)
	if err != nil {
		return nil, err
	}
	p.add(literal(footer))
	return p.open(), nil
}

func streamParquet(ctx context.Context, v *view.View, w io.Writer) error {
	s, files, err := spliceAll(ctx, v, nil)
	if err != nil {
		return err
	}
	s.streaming = true
	if _, err := io.WriteString(w, pq.Magic); err != nil {
		return err
	}
	buffer := make([]byte, 1<<20)
	footer, err := s.output(func(ctx context.Context, p part) error {
		if p.encoded != nil {
			_, err := w.Write(p.encoded.Data)
			return err
		}
		for off, end := p.offset, p.offset+p.length; off < end; off += int64(len(buffer)) {
			block := buffer[:min(int64(len(buffer)), end-off)]
			if err := readStored(ctx, p.reader.Source, block, off); err != nil {
				return v.Explain(files[p.file], err)
			}
			if _, err := w.Write(block); err != nil {
				return err
			}
		}
		return nil
	}).addAll(ctx, files)
	if err == nil {
		_, err = w.Write(footer)
	}
	return err
}

// spliceAll reads every footer of a view, to choose the layout of its one file.
func spliceAll(ctx context.Context, v *view.View, c *cache.Cache) (*splicer, []view.File, error) {
	leaves := make([]int, len(v.Schema.Leaves))
	for i := range leaves {
		leaves[i] = i
	}
	if err := checkChunks(v, int64(v.NumFiles())); err != nil {
		return nil, nil, err
	}
	files := slices.Collect(v.Files())
	vote := newLayoutVote(v, v.Schema, leaves)
	var groups atomic.Int64
	err := openEach(ctx, v, files, func(_ int, r *view.Reader) error {
		defer r.Close()
		vote.count(r)
		return checkChunks(v, groups.Add(int64(r.File.RowGroups())))
	})
	if err != nil {
		return nil, nil, err
	}
	s, err := newSplicer(v, v.Schema, leaves, vote.elements(), c)
	return s, files, err
}

func checkChunks(v *view.View, groups int64) error {
	if groups*int64(len(v.Schema.Leaves)) <= MaxChunks {
		return nil
	}
	return fault.New(fault.TooLarge, "version %d has at least %d row groups of %d columns, and one Parquet file is limited to %d column chunks; read the directory, filter the rows, or optimize the table",
		v.Snapshot.Version, groups, len(v.Schema.Leaves), MaxChunks)
}

// openEach opens files in parallel, and hands each reader over to use.
func openEach(ctx context.Context, v *view.View, files []view.File, use func(int, *view.Reader) error) error {
	return ahead.Each(ctx, len(files), filesAtOnce, func(ctx context.Context, i int) error {
		r, err := v.Open(ctx, files[i])
		if err != nil {
			return err
		}
		return use(i, r)
	})
}

// addAll appends the rows of files, and returns the footer.
func (o *output) addAll(ctx context.Context, files []view.File) ([]byte, error) {
	first := 0
	for window := range slices.Chunk(files, filesAtOnce) {
		readers := make([]*view.Reader, len(window))
		err := openEach(ctx, o.view, window, func(i int, r *view.Reader) error {
			readers[i] = r
			return nil
		})
		if err == nil {
			err = o.addFiles(ctx, first, window, readers)
		}
		for _, r := range readers {
			if r != nil {
				r.Close()
			}
		}
		if err != nil {
			return nil, err
		}
		first += len(window)
	}
	return o.footer()
}
