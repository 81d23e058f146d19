package export

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"

	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/semaphore"

	"deltafs/delta/ahead"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/view"
)

// maxInlineChunk is the largest new chunk that is kept with its description, in
// memory, and not as a cache entry of its own.
const maxInlineChunk = 512

// encoders bounds the chunks being encoded, and so their memory, however many
// files are wanted at once. Waiters are served in turn, so that a large view
// slows others down but doesn't block them.
var encoders = semaphore.NewWeighted(int64(2 * ahead.Cores()))

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// encodedChunk describes a new chunk. It is cached apart from the chunk's bytes,
// so a file keeps its size and footer when those are evicted.
type encodedChunk struct {
	Meta   format.ColumnMetaData
	Length int64
	Sum    uint32
	// Data is nil if the bytes are to be had from the cache, or by encoding again.
	Data []byte
}

func (s *splicer) chunkKey(id chunkID, fileKey string) string {
	return fmt.Sprint(s.columns[id.column].key, "/", id.group, "/", fileKey)
}

// derive fills in p.encoded.
func (s *splicer) derive(ctx context.Context, p part, fileKey string) (err error) {
	leaf := s.columns[p.column].leaf
	stored := p.reader.StoredLeaf(leaf.Index)
	constant := stored < 0 || len(leaf.Nodes) == 1 && p.reader.Binding.Leaf(stored).Stored < 0
	if constant || s.streaming {
		*p.encoded, err = s.encode(ctx, p.reader, p.chunkID)
		return err
	}
	key := s.chunkKey(p.chunkID, fileKey)
	description, err := s.cache.Get(ctx, "chunk-meta/"+key, func(ctx context.Context) ([]byte, error) {
		chunk, err := s.encode(ctx, p.reader, p.chunkID)
		if err != nil {
			return nil, err
		}
		if chunk.Length > maxInlineChunk {
			s.cache.Put("chunk/"+key, chunk.Data)
			chunk.Data = nil
		}
		return json.Marshal(&chunk)
	})
	if err != nil {
		return err
	}
	return json.Unmarshal(description, p.encoded)
}

// encode writes the view's rows of one column of a row group. The same rows
// always give the same bytes.
func (s *splicer) encode(ctx context.Context, r *view.Reader, id chunkID) (_ encodedChunk, err error) {
	if err := encoders.Acquire(ctx, 1); err != nil {
		return encodedChunk{}, err
	}
	defer encoders.Release(1)
	c := s.columns[id.column]
	defer fault.Recover(&err, "column "+c.leaf.Name())

	// Dense gives the same bytes on every processor, which mounts on other hosts rely on.
	encoder := pq.NewChunkEncoder(c.leaf, pq.Options{Layout: c.layout, Dense: true})
	for rows, err := range r.Read(ctx, id.group, view.ReadOptions{Leaves: []int{c.leaf.Index}}) {
		if err != nil {
			return encodedChunk{}, err
		}
		if err := encoder.Append(rows.Leaves[c.leaf.Index]); err != nil {
			return encodedChunk{}, err
		}
	}
	chunk, err := encoder.Finish()
	if err != nil {
		return encodedChunk{}, err
	}
	return encodedChunk{chunk.Meta.MetaData, int64(len(chunk.Data)), crc32.Checksum(chunk.Data, castagnoli), chunk.Data}, nil
}
