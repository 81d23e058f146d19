package write

import (
	"context"
	"slices"

	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/spill"
)

// shareBytes is the least Parquet worth a goroutine of its own.
const shareBytes = 256 << 10

// shareLeaves deals a row group's leaves out, one hand for each core that its size can occupy.
func shareLeaves(leaves []int, size int64) [][]int {
	shares := make([][]int, max(1, min(ahead.Cores(), len(leaves), int(size/shareBytes))))
	for i, leaf := range leaves {
		shares[i%len(shares)] = append(shares[i%len(shares)], leaf)
	}
	return shares
}

// decodeMemory bounds the pages and dictionaries that are held to read a row group.
const decodeMemory = 48 << 20

// bandsOf cuts a row group's leaves into runs that can each be read in so much
// memory. The last is the fullest.
func bandsOf(binding *pq.Binding, g, leaves int, memory int64) [][]int {
	var bands [][]int
	var used int64
	for leaf := leaves - 1; leaf >= 0; leaf-- {
		need := binding.ReadMemory(g, leaf)
		if used += need; bands == nil || used > memory {
			bands, used = slices.Insert(bands, 0, nil), need
		}
		bands[0] = append(bands[0], leaf)
	}
	for _, band := range bands {
		slices.Reverse(band)
	}
	return bands
}

// readGroup yields a row group's rows in order, in memory that doesn't depend on
// its width. If its leaves can't all be read at once, all but the last band of
// them are first decoded to a temporary file, a band at a time.
func readGroup(ctx context.Context, binding *pq.Binding, s *schema.Schema, g int, memory int64) column.Batches {
	bands := bandsOf(binding, g, len(s.Leaves), memory)
	if len(bands) <= 1 {
		return binding.Read(ctx, g)
	}
	return func(yield func(*column.Batch, error) bool) {
		file := spill.New("")
		defer file.Close()
		var parked []parkedBand
		for _, band := range bands[:len(bands)-1] {
			shares, first := shareLeaves(band, binding.File.GroupSize(g)), len(parked)
			parked = append(parked, make([]parkedBand, len(shares))...)
			err := ahead.Each(ctx, len(shares), len(shares), func(ctx context.Context, i int) error {
				return parked[first+i].park(file, s, shares[i], binding.ReadShare(ctx, g, shares[i]))
			})
			if err != nil {
				yield(nil, err)
				return
			}
		}
		for rest, err := range binding.ReadShare(ctx, g, bands[len(bands)-1]) {
			for err == nil && rest.Rows > 0 {
				var whole *column.Batch
				if whole, rest, err = join(rest, parked); err == nil && !yield(whole, nil) {
					return
				}
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// parkedBand is some leaves of a row group, decoded into a temporary file.
type parkedBand struct {
	file   *spill.File
	leaves []int
	schema *schema.Schema // of just those
	refs   []spill.Ref
	rest   *column.Batch // read back and not yet used
}

func (p *parkedBand) park(file *spill.File, s *schema.Schema, leaves []int, batches column.Batches) error {
	*p = parkedBand{file: file, leaves: leaves, schema: &schema.Schema{}, rest: &column.Batch{}}
	for _, leaf := range leaves {
		p.schema.Leaves = append(p.schema.Leaves, s.Leaves[leaf])
	}
	for b, err := range batches {
		if err != nil {
			return err
		}
		ref, err := file.Append(selectLeaves(b, p.schema, leaves))
		if err != nil {
			return err
		}
		p.refs = append(p.refs, ref)
	}
	return nil
}

// join completes as many of b's first rows as every band has at hand. No band
// runs out, since each reader holds its leaves to the group's row count.
func join(b *column.Batch, bands []parkedBand) (whole, rest *column.Batch, err error) {
	rows := b.Rows
	for i := range bands {
		p := &bands[i]
		if p.rest.Rows == 0 {
			if p.rest, err = p.file.Read(p.refs[0], p.schema); err != nil {
				return nil, nil, err
			}
			p.refs = p.refs[1:]
		}
		rows = min(rows, p.rest.Rows)
	}
	head, rest := b.Cut(rows)
	whole = &column.Batch{Schema: b.Schema, Rows: rows, Leaves: slices.Clone(head.Leaves)}
	for i := range bands {
		p := &bands[i]
		head, p.rest = p.rest.Cut(rows)
		for j, leaf := range p.leaves {
			whole.Leaves[leaf] = head.Leaves[j]
		}
	}
	return whole, rest, nil
}
