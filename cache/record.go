package cache

import (
	"encoding/binary"
	"hash/crc32"
)

// On disk an entry is a record: a header, then its bytes. Nothing is synced, so
// after a crash any record may be torn. The header holds
//
//	magic (4) | CRC-32C of all that follows it (4) | digest (20) | length (4)
const (
	headerSize = 32
	magic      = "\xd7fs1"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type header [headerSize]byte

func headerOf(d digest, data []byte) (h header) {
	copy(h[:], magic)
	copy(h[8:], d[:])
	binary.LittleEndian.PutUint32(h[28:], uint32(len(data)))
	binary.LittleEndian.PutUint32(h[4:], crc32.Update(crc32.Checksum(h[8:], castagnoli), castagnoli, data))
	return h
}

// parseRecord returns the intact record at the start of b, if there is one.
func parseRecord(b []byte) (d digest, data []byte, ok bool) {
	if len(b) < headerSize {
		return d, nil, false
	}
	length := int64(binary.LittleEndian.Uint32(b[28:]))
	if length > maxPacked || length > int64(len(b)-headerSize) {
		return d, nil, false
	}
	d, data = digest(b[8:28]), b[headerSize:headerSize+length]
	return d, data, headerOf(d, data) == header(b[:headerSize])
}
