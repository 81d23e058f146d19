package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"deltafs/delta"
	"deltafs/delta/ahead"
	"deltafs/delta/alter"
	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
	"deltafs/delta/text"
)

// InputOptions says how to read input files.
type InputOptions struct {
	// Dir is where relative paths start. Empty means the working directory.
	Dir string
	// Text settles what is ambiguous in CSV, TSV and JSON Lines.
	Text text.Options
	// MergeSchema adds to the table the columns and nested fields that only the input has.
	MergeSchema bool
	// OverwriteSchema gives the table the input's columns in place of its own.
	// The transaction must remove every file.
	OverwriteSchema bool
	// PartitionBy, with OverwriteSchema, is the new partitioning. Nil keeps the old.
	PartitionBy []string
	// Partial is for callers that complete the rows themselves. Any column may
	// be missing, provided every file has the same ones, and Batches leaves
	// Rules.Check to the caller.
	Partial bool
	// Replaces says that the input takes the place of existing rows. Input of no
	// bytes is then refused: it is what a failed job leaves, and would erase them.
	Replaces bool
	// Progress, if set, hears how many of the input's bytes have been read.
	Progress delta.Progress
}

// Input is files whose columns have been matched to a table's.
type Input struct {
	txn     *delta.Txn
	target  *delta.Snapshot
	opts    InputOptions
	rules   *Rules
	filler  *filler
	sources []*source
	meter   meter
}

// OpenInput finds the data files under paths and matches their columns to the
// table's. A change of schema that opts allows is made in txn.
func OpenInput(ctx context.Context, txn *delta.Txn, paths []string, opts InputOptions) (*Input, error) {
	in := &Input{txn: txn, target: txn.Target(), opts: opts}
	evolves := opts.MergeSchema || opts.OverwriteSchema
	var err error
	if in.sources, err = describe(ctx, paths, in.target.Schema, evolves, opts); err != nil {
		return nil, err
	}
	if opts.Replaces && !slices.ContainsFunc(in.sources, func(s *source) bool { return s.info.Size() > 0 }) {
		return nil, fault.New(fault.Rejected, "%s is empty, and would only erase rows; if you mean that, use delete", in.sources[0].name)
	}
	if evolves {
		if err := in.evolve(); err != nil {
			return nil, err
		}
	}
	if in.rules, err = NewRules(in.target); err != nil {
		return nil, err
	}
	in.filler = newFiller(in.target.Schema, in.rules)
	in.meter.report = opts.Progress
	matches := map[*schema.Schema]*match{}
	for _, src := range in.sources {
		if err := in.plan(src, matches); err != nil {
			return nil, fmt.Errorf("%s: %w", src.name, err)
		}
		in.meter.total += src.info.Size()
	}
	return in, in.checkSameColumns()
}

// InferSchema returns the columns of the data files under paths, as a new
// table would have them if partitioned by opts.PartitionBy.
func InferSchema(ctx context.Context, paths []string, opts InputOptions) (*schema.Schema, error) {
	sources, err := describe(ctx, paths, nil, true, opts)
	if err != nil {
		return nil, err
	}
	return unionOf(sources, schema.New(nil), opts.PartitionBy), nil
}

// describe learns each file's own columns. Files with the same ones share a schema.
func describe(ctx context.Context, paths []string, table *schema.Schema, infer bool, opts InputOptions) ([]*source, error) {
	files, err := findFiles(opts.Dir, paths)
	if err != nil {
		return nil, err
	}
	opts.Text.Infer = infer
	sources := make([]*source, len(files))
	var shared sync.Map
	err = ahead.Each(ctx, len(files), ahead.Cores(), func(ctx context.Context, i int) error {
		src := &source{inputFile: files[i]}
		sources[i] = src
		if err := src.describe(ctx, table, opts.Text); err != nil || len(files) == 1 {
			return err
		}
		own, _ := shared.LoadOrStore(src.own.JSON(), src.own)
		src.own = own.(*schema.Schema)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return sources, nil
}

// unionOf gathers the columns of every file and of its directories.
func unionOf(sources []*source, table *schema.Schema, partitionBy []string) *schema.Schema {
	union := schema.New(nil)
	seen := map[*schema.Schema]bool{}
	for _, src := range sources {
		if !seen[src.own] {
			seen[src.own], union = true, alter.Union(union, src.own)
		}
	}
	var names []string
	values := map[string][]string{}
	for _, src := range sources {
		for _, dir := range src.directories {
			key := strings.ToLower(dir.column)
			partitions := slices.ContainsFunc(partitionBy, func(name string) bool { return strings.EqualFold(name, key) })
			if union.Index(key) >= 0 || dir.above && !partitions {
				continue
			}
			if values[key] == nil {
				names = append(names, dir.column)
			}
			values[key] = append(values[key], dir.text)
		}
	}
	for _, name := range names {
		field := schema.Field{Name: name, Type: directoryType(values[strings.ToLower(name)]), Nullable: true}
		if i := table.Index(name); i >= 0 {
			field.Type = table.Fields[i].Type
		}
		union = union.Append(field)
	}
	return union
}

// directoryType is the first of date, long and string that spells every value as its directory does.
func directoryType(texts []string) schema.Type {
	texts = slices.DeleteFunc(texts, func(text string) bool { return text == delta.NullPartition })
	for _, t := range []schema.Type{schema.Of(schema.Date), schema.Of(schema.Long)} {
		differs := func(text string) bool {
			value, err := column.Parse(t, text)
			return err != nil || column.Text(t, value) != text
		}
		if len(texts) > 0 && !slices.ContainsFunc(texts, differs) {
			return t
		}
	}
	return schema.Of(schema.String)
}

func (in *Input) evolve() error {
	union := unionOf(in.sources, in.target.Schema, slices.Concat(in.target.PartitionColumns, in.opts.PartitionBy))
	var err error
	if in.opts.OverwriteSchema {
		err = alter.ReplaceSchema(in.txn, union, in.opts.PartitionBy)
	} else {
		err = alter.MergeSchema(in.txn, union)
	}
	in.target = in.txn.Target()
	for _, src := range in.sources {
		src.text = nil // its new columns may have taken another file's wider types
	}
	return err
}

func (in *Input) checkSameColumns() error {
	var first *source
	for _, src := range in.sources {
		switch {
		case !in.opts.Partial || src.empty():
		case first == nil:
			first = src
		case !slices.Equal(src.supplied, first.supplied):
			return fault.New(fault.Rejected, "%s and %s have different columns; commit them apart", first.name, src.name)
		}
	}
	return nil
}

// Columns lists, in the table's order and spelling, the columns that a file or its path supplies.
func (in *Input) Columns() []string {
	var names []string
	for i, f := range in.target.Schema.Fields {
		if slices.ContainsFunc(in.sources, func(src *source) bool { return slices.Contains(src.supplied, i) }) {
			names = append(names, f.Name)
		}
	}
	return names
}

// Batches yields the input's rows in order, with every column of the table:
// those not supplied get their defaults, identities, generated values or null.
// Once it has run to its end, the transaction holds the identities it used.
func (in *Input) Batches(ctx context.Context) column.Batches {
	return func(yield func(*column.Batch, error) bool) {
		deliver := func(b *column.Batch) error {
			if !yield(b, nil) {
				return errStopped
			}
			return nil
		}
		err := in.stream(ctx, in.sources, deliver)
		if err == nil {
			err = in.filler.recordIdentities(in.txn)
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}

var errStopped = errors.New("write: the reader stopped")

func (in *Input) stream(ctx context.Context, sources []*source, deliver func(*column.Batch) error) error {
	for _, src := range sources {
		var err error
		switch {
		case src.empty():
		case src.parquet:
			err = in.streamParquet(ctx, src, deliver)
		default:
			err = in.streamText(ctx, src, deliver)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// complete makes whole, checked rows from a batch of src. If one is at fault,
// where says how to find it in the file.
func (in *Input) complete(src *source, b *column.Batch, where func(row int) string) (*column.Batch, error) {
	whole, err := in.filler.fill(src, b)
	if err == nil && !in.opts.Partial {
		err = in.rules.check(whole, src.computed)
	}
	if violation, ok := errors.AsType[*Violation](err); ok {
		return nil, fmt.Errorf("%s: %s: %w", src.name, where(violation.Row), err)
	}
	return whole, src.explain(err)
}

// A meter adds up progress from many goroutines.
type meter struct {
	mu          sync.Mutex
	report      delta.Progress
	done, total int64
}

func (m *meter) add(bytes int64) {
	if m == nil || m.report == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done = min(m.done+bytes, m.total)
	m.report(m.done, m.total)
}
