package text

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"deltafs/delta/ahead"
	"deltafs/delta/fault"
)

const (
	blockBytes = 512 << 10
	blockLines = 16 << 10
	blockCells = 2 << 20 // bounds a batch when lines are short and the schema wide
	maxParsers = 16
)

// A parser works on one block of whole records at a time. It may change the
// block, and returns how many lines that holds.
type parser interface {
	parse(block []byte) (lines int, err error)
}

// job is a parser with the block that it is working on.
type job[P parser] struct {
	parser P
	block  []byte
	lines  int
	done   chan error
}

func (j *job[P]) run() (err error) {
	defer fault.Recover(&err, "the text")
	j.lines, err = j.parser.parse(j.block)
	return err
}

// parseBlocks cuts the file's records into blocks, parses several at once, and
// hands each parser to use in the file's order until that returns false.
func parseBlocks[P parser](ctx context.Context, f *File, newParser func() P, use func(p P, firstLine int64) (bool, error)) error {
	r, closer, err := f.open()
	if err != nil {
		return err
	}
	defer func() { _ = closer.Close() }() // it was only read
	if _, err := r.Discard(f.layout.start); err != nil {
		return f.explain(err, 1)
	}
	maxLines := blockLines
	if f.Schema != nil {
		maxLines = min(maxLines, blockCells/(len(f.Schema.Leaves)+1)+1)
	}
	blocks := newBlockReader(r, maxLines, f.recordsEnd)

	var workers sync.WaitGroup
	defer workers.Wait()
	var (
		running   []*job[P]
		idle      *job[P]
		buffered  int
		more      = true
		limit     = min(ahead.Cores(), maxParsers) + 2
		firstLine = int64(f.layout.lines) + 1
	)
	for ctx.Err() == nil {
		for more && len(running) < limit && buffered < MaxRecord {
			if more = blocks.Scan(); !more {
				break
			}
			j := idle
			if idle = nil; j == nil {
				j = &job[P]{parser: newParser(), done: make(chan error, 1)}
			}
			j.block = append(j.block[:0], blocks.Bytes()...)
			buffered += len(j.block)
			running = append(running, j)
			workers.Go(func() { j.done <- j.run() })
		}
		if len(running) == 0 {
			if err := blocks.failure(); err != nil {
				return f.explain(err, firstLine)
			}
			return nil
		}
		idle, running = running[0], running[1:]
		if err := <-idle.done; err != nil {
			return f.explain(err, firstLine)
		}
		if wanted, err := use(idle.parser, firstLine); err != nil {
			return f.explain(err, firstLine)
		} else if !wanted {
			return nil
		}
		firstLine += int64(idle.lines)
		buffered -= len(idle.block)
	}
	return ctx.Err()
}

// recordsEnd returns where the last whole record of data ends, or 0.
func (f *File) recordsEnd(data []byte) int {
	if f.source.Format == JSONL {
		return linesEnd(data, 0, len(data))
	}
	return f.layout.recordsEnd(data)
}

// linesEnd returns the end of the last line break in data[lo:hi], or 0. A CR at
// the very end of data doesn't count, since an LF may follow it.
func linesEnd(data []byte, lo, hi int) int {
	if i := bytes.LastIndexByte(data[lo:hi], '\n'); i >= 0 {
		return lo + i + 1
	}
	if i := bytes.LastIndexByte(data[lo:max(lo, min(hi, len(data)-1))], '\r'); i >= 0 {
		return lo + i + 1
	}
	return 0
}

// lineBreaks counts LF, CRLF and lone CR.
func lineBreaks(data []byte) int {
	n := bytes.Count(data, []byte("\n"))
	if returns := bytes.Count(data, []byte("\r")); returns > 0 {
		n += returns - bytes.Count(data, []byte("\r\n"))
	}
	return n
}

// blockReader yields blocks of whole records.
type blockReader struct {
	*bufio.Scanner
	source     io.Reader
	err        error // the source's, once it has ended
	maxLines   int
	recordsEnd func([]byte) int
}

func newBlockReader(source io.Reader, maxLines int, recordsEnd func([]byte) int) *blockReader {
	b := &blockReader{source: source, maxLines: maxLines, recordsEnd: recordsEnd}
	b.Scanner = bufio.NewScanner(b)
	b.Buffer(nil, MaxRecord)
	b.Split(b.split)
	return b
}

// Read fills p, so that a long record is searched once per doubling of the buffer.
func (b *blockReader) Read(p []byte) (n int, err error) {
	for n < len(p) && b.err == nil {
		var got int
		got, b.err = b.source.Read(p[n:])
		n += got
	}
	return n, b.err
}

func (b *blockReader) split(data []byte, atEnd bool) (int, []byte, error) {
	if atEnd && !errors.Is(b.err, io.EOF) {
		return 0, nil, b.err // or a cut-off record would be blamed
	}
	if len(data) == 0 || len(data) < blockBytes && !atEnd {
		return 0, nil, nil
	}
	size := min(len(data), blockBytes)
	for max(bytes.Count(data[:size], []byte("\n")), bytes.Count(data[:size], []byte("\r"))) > b.maxLines {
		size /= 2
	}
	for ; size < len(data); size *= 2 {
		if end := b.recordsEnd(data[:size]); end > 0 {
			return end, data[:end], nil
		}
	}
	if atEnd {
		return len(data), data, nil
	}
	if end := b.recordsEnd(data); end > 0 {
		return end, data[:end], nil
	}
	return 0, nil, nil
}

func (b *blockReader) failure() error {
	if errors.Is(b.Err(), bufio.ErrTooLong) {
		return at(0, fault.New(fault.TooLarge, "this row is longer than %d MiB; is a closing quote or a line break missing?", MaxRecord>>20))
	}
	return b.Err()
}
