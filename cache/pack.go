package cache

import (
	"bytes"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// maxPacked is the size of the largest entry that goes in a pack.
	maxPacked = 8 << 10
	// packCount spreads small entries, so that one lookup indexes few of them.
	packCount = 32
	// notePackCount more are kept for notes, which small files would otherwise crowd out.
	notePackCount = 8
	// maxPack bounds a pack, and so its index and the time to build it.
	maxPack = 16 << 20
)

// A pack is a file of small records, to which any process appends. It is evicted whole.
type pack struct {
	path string

	mu      sync.Mutex
	file    *os.File
	index   map[digest]span
	indexed int64 // how much of the file the index covers
}

type span struct{ off, size int32 }

func (p *pack) get(d digest) ([]byte, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at, ok := p.index[d]
	if !ok {
		p.catchUp()
		if at, ok = p.index[d]; !ok {
			return nil, false
		}
	}
	record := make([]byte, at.size)
	n, _ := p.file.ReadAt(record, int64(at.off)) // a short record fails its checksum
	found, data, ok := parseRecord(record[:n])
	if !ok || found != d {
		p.forget()
		return nil, false
	}
	return data, true
}

// catchUp indexes what was appended since the last call.
func (p *pack) catchUp() {
	size, linked := linkedSize(p.file)
	if !linked || size < p.indexed {
		p.forget()
		file, err := os.OpenFile(p.path, os.O_RDWR|os.O_APPEND, 0)
		if err != nil {
			return
		}
		p.file, p.index = file, map[digest]span{}
		size, _ = linkedSize(file)
	}
	size = min(size, 2*maxPack)
	if size == p.indexed {
		return
	}
	tail := make([]byte, size-p.indexed)
	n, _ := p.file.ReadAt(tail, p.indexed)
	base := p.indexed
	for at := 0; at < n; {
		if d, data, ok := parseRecord(tail[at:n]); ok {
			p.index[d] = span{int32(base) + int32(at), int32(headerSize + len(data))}
			at += headerSize + len(data)
			p.indexed = base + int64(at)
			continue
		}
		// A torn record is passed over once an intact one follows. Until then it may still be arriving.
		skip := bytes.Index(tail[at+1:n], []byte(magic))
		if skip < 0 {
			break
		}
		at += 1 + skip
	}
}

func (p *pack) put(d digest, data []byte, q *quota) error {
	h := headerOf(d, data)
	record := append(h[:], data...)
	p.mu.Lock()
	defer p.mu.Unlock()
	size, linked := linkedSize(p.file)
	if linked && size > min(maxPack, q.limit/packCount/2) {
		// A pack in use is always recent, so eviction alone would never renew it.
		_ = os.Remove(p.path)
		linked = false
	}
	if !linked {
		p.forget()
		file, err := create(p.path, unix.O_RDWR|unix.O_APPEND)
		if err != nil {
			return err
		}
		p.file, p.index = file, map[digest]span{}
		size, _ = linkedSize(file)
	}
	write := func() error {
		_, err := p.file.Write(record)
		return err
	}
	if growth := footprint(size+int64(len(record))) - footprint(size); growth > 0 {
		return q.spend(growth, write)
	}
	return write()
}

func (p *pack) forget() {
	if p.file != nil {
		_ = p.file.Close()
	}
	p.file, p.index, p.indexed = nil, nil, 0
}

func (p *pack) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forget()
}
