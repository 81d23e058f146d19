package fs

import (
	"context"
	"os"
	"sync"

	"deltafs/delta/fault"
	"deltafs/export"
)

// oneFile is a whole view as one file.
type oneFile struct {
	selection
	format export.Format
}

func (f oneFile) stat(ctx context.Context) (attrs, error) {
	content, err := f.open(ctx)
	if err != nil {
		return attrs{}, err
	}
	defer content.Close()
	committed, err := f.commitTime(ctx)
	return attrs{content.Size(), committed}, err
}

// open shares one build between stat and every reader.
func (f oneFile) open(ctx context.Context) (export.Content, error) {
	for {
		if err := f.checkGeneration(); err != nil {
			return nil, err
		}
		shared, err := f.table.server.built.get(ctx, f, f.build)
		if err != nil {
			return nil, err
		}
		if shared.acquire() { // unless it was evicted this very moment
			return shared, nil
		}
	}
}

func (f oneFile) build(ctx context.Context) (*sharedContent, error) {
	v, err := f.load(ctx)
	if err != nil {
		return nil, err
	}
	content, err := export.OneFile(ctx, v.view, f.format, f.table.server.opts.Cache)
	return &sharedContent{Content: content, users: 1}, err
}

// sharedContent closes its content when the last user is done. The memo is one.
type sharedContent struct {
	export.Content
	mu    sync.Mutex
	users int
}

var _ export.Local = (*sharedContent)(nil)

func (c *sharedContent) acquire() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users == 0 {
		return false
	}
	c.users++
	return true
}

func (c *sharedContent) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users--; c.users == 0 {
		_ = c.Content.Close() // it was only read
	}
}

func (c *sharedContent) Close() error {
	c.release()
	return nil
}

func (c *sharedContent) Whole() (*os.File, bool) { return nil, false }

func (c *sharedContent) Range(ctx context.Context, off int64, n int) (file *os.File, at int64, release func(), ok bool) {
	if local, ok := c.Content.(export.Local); ok {
		return local.Range(ctx, off, n)
	}
	return nil, 0, nil, false
}

const whereName = "@where"

// whereDir is @where: it lists nothing, and has a file for every expression.
type whereDir struct {
	sinceMount
	filtered func(ctx context.Context, name, filter string, format export.Format) (entry, error)
}

func (d whereDir) list(context.Context) (listing, error) { return listing{fixed: true}, nil }

func (d whereDir) lookup(ctx context.Context, name string) (entry, error) {
	filter, format := cutFormat(name)
	if format == nil || filter == "" {
		return entry{}, fault.New(fault.NotFound, "name a filter and a format, as in \"@where/id > 7.csv\" (or .parquet, .tsv, .jsonl, .xlsx)")
	}
	if _, err := parseFilter(filter); err != nil {
		return entry{}, err
	}
	return d.filtered(ctx, whereName+"/"+name, filter, *format)
}
