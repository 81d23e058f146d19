package dv

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"uuid"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// Write stores the bitmaps durably in one new file under the table's root,
// and returns a descriptor for each. It may change their inner form, never their content.
func Write(ctx context.Context, s *store.Store, bitmaps []*roaring64.Bitmap) ([]Descriptor, error) {
	if len(bitmaps) == 0 {
		return nil, nil
	}
	id := uuid.NewV4()
	file := []byte{formatVersion}
	descriptors := make([]Descriptor, len(bitmaps))
	for i, rows := range bitmaps {
		payload, err := encode(rows)
		if err != nil {
			return nil, err
		}
		if len(payload) > MaxSize || len(file)+len(payload)+frameSize > math.MaxInt32 {
			return nil, fault.New(fault.TooLarge, "the deletion vectors outgrow one file; delete fewer rows at a time")
		}
		descriptors[i] = Descriptor{
			StorageType:    Relative,
			PathOrInlineDV: encodeZ85(id[:]),
			Offset:         new(int32(len(file))),
			SizeInBytes:    int32(len(payload)),
			Cardinality:    int64(rows.GetCardinality()),
		}
		file = binary.BigEndian.AppendUint32(file, uint32(len(payload)))
		file = append(file, payload...)
		file = binary.BigEndian.AppendUint32(file, crc32.ChecksumIEEE(payload))
	}
	key := store.Key(fileName(id))
	if err := s.Put(ctx, key, file); err != nil {
		_ = s.Delete(context.WithoutCancel(ctx), []store.Key{key}) // it may have been stored; failing this, vacuum takes it
		return nil, fmt.Errorf("write deletion vectors: %w", err)
	}
	return descriptors, nil
}

func encode(rows *roaring64.Bitmap) ([]byte, error) {
	rows.RunOptimize()
	portable, err := rows.ToPortableBytes()
	if err != nil {
		return nil, fmt.Errorf("encode a deletion vector: %w", err)
	}
	return append(binary.LittleEndian.AppendUint32(nil, magic), portable...), nil
}
