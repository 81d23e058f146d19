package delta

import (
	"iter"
	"math/bits"
	"runtime"
)

// A fileIndex finds a ledger's entries by the hash of their FileID, in five bytes
// for each. It is open addressed. A slot holds an entry's number plus one, so that
// zero is free, and in the bits above that as much of the hash as fits.
type fileIndex struct {
	slots     []uint32
	entryMask uint32
}

func newFileIndex(entries int) fileIndex {
	size := entries + entries/4 + 16
	return fileIndex{make([]uint32, size), 1<<bits.Len(uint(size)) - 1}
}

func (x *fileIndex) holds(entries int) bool { return entries < len(x.slots)-len(x.slots)/8 }

// home uses the hash's high bits for the position, which leaves its low bits for the tag.
func (x *fileIndex) home(hash uint32) (position int, tag uint32) {
	return int(uint64(hash) * uint64(len(x.slots)) >> 32), bits.Reverse32(hash) &^ x.entryMask
}

// warm loads the slots at which hashes will be inserted. Loads that don't depend on
// each other wait for memory together, where inserts would wait one by one.
func (x *fileIndex) warm(hashes []uint32) {
	var sum uint32
	for _, hash := range hashes {
		i, _ := x.home(hash)
		sum += x.slots[i]
	}
	runtime.KeepAlive(sum)
}

// insert adds an entry, after showing rival each other that may have the same hash.
func (x *fileIndex) insert(hash, entry uint32, rival func(uint32)) {
	i, tag := x.home(hash)
	for ; x.slots[i] != 0; i = x.next(i) {
		if x.slots[i]&^x.entryMask == tag {
			rival(x.slots[i]&x.entryMask - 1)
		}
	}
	x.slots[i] = tag | (entry + 1)
}

// candidates yields the entries that may have a hash.
func (x *fileIndex) candidates(hash uint32) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for i, tag := x.home(hash); x.slots[i] != 0; i = x.next(i) {
			if x.slots[i]&^x.entryMask == tag && !yield(x.slots[i]&x.entryMask-1) {
				return
			}
		}
	}
}

func (x *fileIndex) next(i int) int {
	if i++; i == len(x.slots) {
		return 0
	}
	return i
}
