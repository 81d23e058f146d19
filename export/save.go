package export

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sync/errgroup"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/store"
	"deltafs/delta/view"
)

// SaveOptions say what Save makes.
type SaveOptions struct {
	Directory bool   // the files of a Tree, rather than one file
	Format    Format // of the one file
	Gzip      bool
	Force     bool // replace what is there
	Progress  delta.Progress
}

// Saved is what Save wrote.
type Saved struct {
	Destination string `json:"destination"`
	Files       int64  `json:"files"`
	Bytes       int64  `json:"bytes"`
}

// A destination takes files, and makes them look complete only when all are there.
type destination interface {
	// create starts a file of a directory or, with the empty name, the one file.
	create(ctx context.Context, name string) (store.Writer, error)
	publish(ctx context.Context) error
	// close removes whatever was written and not published.
	close(ctx context.Context) error
}

// Save writes a view to a local path or a bucket's URL, durably. If it fails, it
// leaves nothing that looks complete.
func Save(ctx context.Context, v *view.View, location string, opts SaveOptions) (_ Saved, err error) {
	if opts.Progress == nil {
		opts.Progress = func(_, _ int64) {}
	}
	where, err := store.ParseLocation(location)
	if err != nil {
		return Saved{}, err
	}
	var to destination
	if where.Scheme == store.SchemeFile {
		to, err = openLocalDestination(ctx, v.Snapshot.Table.Store(), where.Path, opts)
	} else {
		to, err = openBucketDestination(ctx, v, location, opts)
	}
	if err != nil {
		return Saved{}, err
	}
	defer func() { err = errors.Join(err, to.close(context.WithoutCancel(ctx))) }()

	saved := Saved{Destination: where.String(), Files: 1}
	if opts.Directory {
		saved.Files, saved.Bytes, err = saveTree(ctx, v, to, opts.Progress)
	} else {
		saved.Bytes, err = saveOne(ctx, v, to, opts)
	}
	if err != nil {
		return Saved{}, err
	}
	return saved, to.publish(ctx)
}

// tally tells of the bytes that pass through it.
type tally struct {
	w     io.Writer
	total int64
	tell  func(total int64)
}

func (t *tally) Write(p []byte) (int, error) {
	n, err := t.w.Write(p)
	if t.total += int64(n); t.tell != nil {
		t.tell(t.total)
	}
	return n, err
}

func saveOne(ctx context.Context, v *view.View, to destination, opts SaveOptions) (int64, error) {
	file, err := to.create(ctx, "")
	if err != nil {
		return 0, err
	}
	defer file.Abort()
	counted := &tally{w: file}
	if opts.Gzip {
		zipped := gzip.NewWriter(counted)
		if err = streamWithProgress(ctx, v, zipped, opts); err == nil {
			err = zipped.Close()
		}
	} else {
		err = streamWithProgress(ctx, v, counted, opts)
	}
	if err != nil {
		return 0, err
	}
	return counted.total, file.Commit()
}

func streamWithProgress(ctx context.Context, v *view.View, w io.Writer, opts SaveOptions) error {
	if opts.Format != Parquet {
		return writeText(ctx, v, opts.Format, w, opts.Progress)
	}
	var stored int64 // about the size of the result
	for f := range v.Files() {
		stored += f.Size
	}
	return Stream(ctx, v, Parquet, &tally{w: w, tell: func(done int64) { opts.Progress(done, stored) }})
}

// savedAtOnce is how many files of a directory are written at a time.
const savedAtOnce = 8

func saveTree(ctx context.Context, v *view.View, to destination, progress delta.Progress) (files, bytes int64, err error) {
	var done, size atomic.Int64
	total := int64(v.NumFiles())
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(savedAtOnce)
	for name, file := range NewTree(v, nil).Walk() {
		if running.Err() != nil {
			break
		}
		group.Go(func() error {
			n, err := saveFile(running, file, to, name)
			size.Add(n)
			progress(done.Add(1), total)
			return err
		})
	}
	err = cmp.Or(group.Wait(), ctx.Err())
	return done.Load(), size.Load(), err
}

func saveFile(ctx context.Context, file *File, to destination, name string) (int64, error) {
	content, err := file.Open(ctx)
	if err != nil {
		return 0, err
	}
	defer content.Close()
	w, err := to.create(ctx, name)
	if err != nil {
		return 0, err
	}
	defer w.Abort()
	buffer := make([]byte, min(content.Size(), 1<<20))
	for off := int64(0); off < content.Size(); off += int64(len(buffer)) {
		part := buffer[:min(int64(len(buffer)), content.Size()-off)]
		if err := readStored(ctx, content, part, off); err != nil {
			return 0, err
		}
		if _, err := w.Write(part); err != nil {
			return 0, err
		}
	}
	return content.Size(), w.Commit()
}

func errExists(name string) error {
	return fault.New(fault.Exists, "%s already exists; pass --force to replace it", name)
}

// checkApart refuses a destination that is in the table, or has it inside.
func checkApart(table, destination string) error {
	a, b := strings.TrimSuffix(table, "/")+"/", strings.TrimSuffix(destination, "/")+"/"
	if strings.HasPrefix(a, b) || strings.HasPrefix(b, a) {
		return fault.New(fault.Denied, "%s overlaps the table %s; export somewhere else", destination, table)
	}
	return nil
}

// checkReplaceable is given each directory inside one that is to be replaced. Only
// column=value directories may go, so that a slip can't take a table or a home.
func checkReplaceable(destination, inside string) error {
	for name := range strings.SplitSeq(path.Clean(inside), "/") {
		if name != "." && !strings.Contains(name, "=") {
			return fault.New(fault.Denied, "%s holds the directory %q, so it isn't an earlier export; remove it yourself, or export somewhere else",
				destination, inside)
		}
	}
	return nil
}
