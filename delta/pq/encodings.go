package pq

import (
	"encoding/binary"
	"errors"

	"github.com/parquet-go/bitpack"
	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/fault"
)

// toPlain respells the values of a page, at most limit of them, in the plain
// encoding, so that one decoder serves every encoding but the dictionary's.
func toPlain(out *buffer, data []byte, encoding format.Encoding, e *format.SchemaElement, limit int) ([]byte, error) {
	width, kind := valueWidth(e), e.Type.V
	switch {
	case encoding == format.ByteStreamSplit && width > 0 && kind != format.Boolean:
		plain, n := out.sized(len(data)), len(data)/width
		for b := range width {
			for i, x := range data[b*n : (b+1)*n] {
				plain[i*width+b] = x
			}
		}
		return plain, nil
	case encoding == format.DeltaBinaryPacked && (kind == format.Int32 || kind == format.Int64):
		values, _, err := decodeDeltas(data, limit)
		plain := out.sized(width * len(values))
		for i, x := range values {
			binary.LittleEndian.PutUint64(plain[i*width:][:8], uint64(x))
		}
		return plain, err
	case encoding == format.DeltaLengthByteArray && kind == format.ByteArray:
		return joinByteArrays(out, nil, data, limit, 0)
	case encoding == format.DeltaByteArray && (kind == format.ByteArray || kind == format.FixedLenByteArray):
		prefixes, rest, err := decodeDeltas(data, limit)
		if err != nil {
			return nil, err
		}
		return joinByteArrays(out, prefixes, rest, len(prefixes), width)
	}
	return nil, fault.New(fault.Unsupported, "encoding %d (%s) of %s values is not supported", encoding, encoding, kind)
}

var errDeltas = errors.New("a delta-encoded page is damaged")

// decodeDeltas reads DELTA_BINARY_PACKED values and returns what follows them. It
// works in 64 bits for either type, since DuckDB gives INT32 deltas up to 33.
func decodeDeltas(data []byte, limit int) (values []int64, rest []byte, err error) {
	if len(data) == 0 {
		return nil, data, nil
	}
	r := thriftReader{data: data}
	blockSize, miniBlocks, count, last := r.uvarint(), r.uvarint(), r.uvarint(), r.varint()
	if r.failed || miniBlocks == 0 || blockSize == 0 || blockSize > 1<<24 || miniBlocks > blockSize ||
		blockSize%(8*miniBlocks) != 0 || count > uint64(limit) {
		return nil, nil, errDeltas
	}
	if count > MaxPageSize/8 {
		return nil, nil, errPageTooLarge
	}
	values = make([]int64, count)
	perMini := int(blockSize / miniBlocks)
	for left := values[copy(values, []int64{last}):]; len(left) > 0; {
		least := r.varint()
		for _, width := range r.take(miniBlocks) {
			mini := left[:min(perMini, len(left))]
			if len(mini) == 0 {
				break
			}
			if width > 64 || len(r.rest())*8 < len(mini)*int(width) {
				return nil, nil, errDeltas
			}
			if width > 0 {
				bitpack.Unpack(mini, r.rest(), uint(width))
			}
			for i, delta := range mini {
				last += least + delta
				mini[i] = last
			}
			left, r.at = left[len(mini):], min(r.at+perMini*int(width)/8, len(r.data))
		}
		if r.failed {
			return nil, nil, errDeltas
		}
	}
	return values, r.rest(), nil
}

// joinByteArrays reads lengths and then suffixes, each of which follows a prefix
// of the value before it if there are prefixes. A width of 0 means any.
func joinByteArrays(out *buffer, prefixes []int64, data []byte, limit, width int) ([]byte, error) {
	lengths, data, err := decodeDeltas(data, limit)
	if err != nil {
		return nil, err
	}
	if prefixes == nil {
		prefixes = make([]int64, len(lengths))
	}
	if len(prefixes) != len(lengths) {
		return nil, errDeltas
	}
	var size, suffixes, previous int
	for i, n := range lengths {
		prefix := int(prefixes[i])
		if n < 0 || n > MaxPageSize || prefix < 0 || prefix > previous || width > 0 && prefix+int(n) != width {
			return nil, errDeltas
		}
		previous = prefix + int(n)
		size, suffixes = size+4+previous, suffixes+int(n)
		if suffixes > len(data) {
			return nil, errDeltas
		}
	}
	if size > MaxPageSize {
		return nil, errPageTooLarge
	}
	plain, last := out.sized(size)[:0], 0
	for i, n := range lengths {
		if width == 0 {
			plain = binary.LittleEndian.AppendUint32(plain, uint32(prefixes[i]+n))
		}
		start := len(plain)
		plain = append(append(plain, plain[last:last+int(prefixes[i])]...), data[:n]...)
		data, last = data[n:], start
	}
	return plain, nil
}
