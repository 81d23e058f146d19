package dv

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// MaxSize is the most bytes that one vector may take: two billion rows at a bit each.
const MaxSize = 256 << 20

const (
	magic         = 1681511377 // starts every serialised vector
	formatVersion = 1          // the first byte of a file of vectors
	frameSize     = 8          // a length before each vector in a file, and a checksum after it
)

// Read returns the row positions that d deletes, having checked them against
// its checksum and cardinality. A missing file is fault.Vacuumed.
func Read(ctx context.Context, s *store.Store, open store.Opener, d Descriptor) (*roaring64.Bitmap, error) {
	if d.SizeInBytes > MaxSize {
		return nil, fault.New(fault.TooLarge, "deletion vector of %d bytes is over the limit of %d", d.SizeInBytes, MaxSize)
	}
	uri, err := d.URI()
	if err != nil {
		return nil, err
	}
	var payload []byte
	what := "inline deletion vector"
	if d.StorageType == Inline {
		payload, err = readInline(d)
	} else {
		what = fmt.Sprintf("deletion vector file %s", uri)
		payload, err = readStored(ctx, s, open, uri, d)
	}
	if errors.Is(err, fault.NotFound) {
		return nil, fault.New(fault.Vacuumed, "%s is gone, probably vacuumed; read a newer version", what)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", what, err)
	}
	rows, err := decode(payload, d.Cardinality)
	if err != nil {
		return nil, fault.New(fault.Corrupt, "%s is damaged: %w", what, err)
	}
	return rows, nil
}

func readInline(d Descriptor) ([]byte, error) {
	padded, err := decodeZ85(d.PathOrInlineDV)
	if err != nil {
		return nil, fault.New(fault.Corrupt, "damaged: %w", err)
	}
	if d.SizeInBytes < 0 || int(d.SizeInBytes) > len(padded) {
		return nil, fault.New(fault.Corrupt, "damaged: it has %d bytes, but the log says %d", len(padded), d.SizeInBytes)
	}
	return padded[:d.SizeInBytes], nil
}

func readStored(ctx context.Context, root *store.Store, open store.Opener, uri store.URI, d Descriptor) ([]byte, error) {
	s, key, err := root.Resolve(ctx, uri)
	if err != nil {
		return nil, err
	}
	r, err := open(ctx, s, key, -1, 0) // the log has neither the file's size nor its time
	if err != nil {
		return nil, err
	}
	defer r.Close()
	offset, size := int64(1), int64(d.SizeInBytes)
	if d.Offset != nil {
		offset = int64(*d.Offset)
	}
	if offset < 0 || size < 0 || offset+size+frameSize > r.Size() {
		return nil, fault.New(fault.Corrupt, "cut off: it has %d bytes, but the log wants %d at offset %d", r.Size(), size+frameSize, offset)
	}
	frame := make([]byte, size+frameSize)
	if n, err := r.ReadAt(ctx, frame, offset); n < len(frame) {
		return nil, err
	}
	payload := frame[4 : 4+size]
	if stored := binary.BigEndian.Uint32(frame); int64(stored) != size {
		return nil, fault.New(fault.Corrupt, "damaged: the vector at offset %d has %d bytes, but the log says %d", offset, stored, size)
	}
	if binary.BigEndian.Uint32(frame[4+size:]) != crc32.ChecksumIEEE(payload) {
		return nil, fault.New(fault.Corrupt, "damaged: the vector at offset %d fails its checksum", offset)
	}
	return payload, nil
}

func decode(payload []byte, cardinality int64) (rows *roaring64.Bitmap, err error) {
	defer fault.Recover(&err, "the bitmap")
	if len(payload) < 4 || binary.LittleEndian.Uint32(payload) != magic {
		return nil, errors.New("it lacks the magic number")
	}
	rows = roaring64.New()
	if _, err := rows.ReadPortableFrom(bytes.NewReader(payload[4:])); err != nil {
		return nil, err
	}
	// Writers need not use the smallest form of each container, which Validate demands.
	rows.RunOptimize()
	if err := rows.Validate(); err != nil {
		return nil, err
	}
	if n := rows.GetCardinality(); n != uint64(cardinality) {
		return nil, fmt.Errorf("it deletes %d rows, but the log says %d", n, cardinality)
	}
	return rows, nil
}
