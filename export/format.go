// Package export presents views as plain files, for tools that know nothing of
// Delta Lake: as a directory of Parquet files, or as one file in several formats.
package export

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"deltafs/cache"
	"deltafs/delta/view"
)

// Format is a form that a view can take as one file.
type Format uint8

// The formats.
const (
	Parquet Format = iota
	CSV
	TSV
	JSONL
	XLSX
)

var formatNames = []string{Parquet: "parquet", CSV: "csv", TSV: "tsv", JSONL: "jsonl", XLSX: "xlsx"}

// String is the format's extension, without the dot.
func (f Format) String() string { return formatNames[f] }

// FormatOf finds the format of an extension, given with or without its dot.
func FormatOf(ext string) (Format, bool) {
	i := slices.Index(formatNames, strings.TrimPrefix(ext, "."))
	return Format(max(i, 0)), i >= 0
}

// Content is the bytes of a served file, which never change. ReadAt follows
// io.ReaderAt's rules, and may be called concurrently.
type Content interface {
	Size() int64
	ReadAt(ctx context.Context, p []byte, off int64) (int, error)
	Close() error
}

// Local is a Content whose bytes may lie in local files, from where the kernel
// can move them without a copy.
type Local interface {
	// Whole returns the local file that has exactly these bytes, if there is one.
	// It stays open until the Content is closed.
	Whole() (*os.File, bool)
	// Range finds the n bytes at off, if they lie together in a local file. The
	// file stays open until release is called.
	Range(ctx context.Context, off int64, n int) (file *os.File, at int64, release func(), ok bool)
}

// OneFile returns all of a view's rows as one file, partition columns included.
// It does whatever work the exact size takes, and keeps what it derives in c.
func OneFile(ctx context.Context, v *view.View, format Format, c *cache.Cache) (Content, error) {
	if format == Parquet {
		return parquetFile(ctx, v, c)
	}
	return textFile(ctx, v, format, c)
}

// Stream writes the bytes of OneFile to w as it produces them.
func Stream(ctx context.Context, v *view.View, format Format, w io.Writer) error {
	if format == Parquet {
		return streamParquet(ctx, v, w)
	}
	return streamText(ctx, v, format, w)
}
