package pq

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"

	"deltafs/delta/fault"
)

var errPageSize = errors.New("a page doesn't decompress to its stated size")

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

// decompress fills exactly dst. It calls the codecs directly because
// parquet-go's wrappers grow their output for as long as the input asks.
func decompress(codec format.CompressionCodec, dst, src []byte) error {
	var n int
	var err error
	switch codec {
	case format.Snappy:
		if n, err = s2.DecodedLen(src); err == nil && n == len(dst) {
			_, err = s2.Decode(dst, src)
		}
	case format.Zstd:
		var decoder *zstd.Decoder
		if decoder, err = zstdDecoder(); err == nil {
			var out []byte
			out, err = decoder.DecodeAll(src, dst[:0])
			if n = len(out); n > 0 && &out[0] != &dst[0] {
				copy(dst, out)
			}
		}
	case format.Gzip:
		var r io.Reader
		if r, err = gzip.NewReader(bytes.NewReader(src)); err == nil {
			return readExactly(dst, r)
		}
	case format.Brotli:
		return readExactly(dst, brotli.NewReader(bytes.NewReader(src)))
	case format.Lz4, format.Lz4Raw:
		// The deprecated LZ4 codec is Hadoop's framing to most writers, and a bare block to some.
		if codec == format.Lz4 && hadoopLZ4(dst, src) {
			return nil
		}
		n, err = lz4.UncompressBlock(src, dst)
	default:
		return fault.New(fault.Unsupported, "its compression, %s, is not supported", codec)
	}
	if err == nil && n != len(dst) {
		return errPageSize
	}
	return err
}

// readExactly reads to the end of r, where a stream's checksum is verified.
func readExactly(dst []byte, r io.Reader) error {
	if _, err := io.ReadFull(r, dst); err != nil {
		return err
	}
	if _, err := io.ReadFull(r, make([]byte, 1)); !errors.Is(err, io.EOF) {
		return errors.Join(errPageSize, err)
	}
	return nil
}

// hadoopLZ4 decodes frames of a decompressed size, then blocks each after its own size.
func hadoopLZ4(dst, src []byte) bool {
	for len(src) >= 4 {
		left := int(binary.BigEndian.Uint32(src))
		for src = src[4:]; left > 0; {
			if len(src) < 4 || int(binary.BigEndian.Uint32(src)) > len(src)-4 {
				return false
			}
			end := 4 + int(binary.BigEndian.Uint32(src))
			n, err := lz4.UncompressBlock(src[4:end], dst)
			if err != nil {
				return false
			}
			dst, src, left = dst[n:], src[end:], left-n
		}
	}
	return len(src) == 0 && len(dst) == 0
}
