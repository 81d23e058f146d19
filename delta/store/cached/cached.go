// Package cached reads an object store's files through a cache, and fetches what
// their readers will want next: more of a sequential read, the same columns of
// later row groups, and the same columns of the files that come after.
//
// It sees only byte ranges, since the readers are other programs. A Parquet
// footer tells it which columns those ranges are.
package cached

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"deltafs/cache"
	"deltafs/delta/store"
)

// How many tables' habits, and how many files' layouts, are remembered.
const keptHabits, keptLayouts = 256, 256

type opener struct {
	cache   *cache.Cache
	habits  *lru.Cache[string, *habit]
	layouts *lru.Cache[string, layout]
}

// Opener returns a store.Opener that reads remote objects through c. Local files
// are opened directly: the kernel caches those.
func Opener(c *cache.Cache) store.Opener {
	if c == nil {
		return store.Direct
	}
	o := &opener{cache: c}
	o.habits, _ = lru.New[string, *habit](keptHabits) // fails only for a size below 1
	o.layouts, _ = lru.New[string, layout](keptLayouts)
	return o.open
}

func (o *opener) open(ctx context.Context, s *store.Store, key store.Key, size, modTime int64) (store.Reader, error) {
	if s.IsLocal() {
		return s.OpenAt(ctx, key, size)
	}
	size, version, err := o.identify(ctx, s, key, size, modTime)
	if err != nil {
		return nil, err
	}
	id := fmt.Sprintf("%s %d %s", s.Identity(key), size, version)
	fetch := func(ctx context.Context, off, length int64, consume func(io.Reader) error) error {
		return s.ReadRange(ctx, key, size, off, length, consume)
	}
	return &reader{opener: o, id: id, object: o.cache.Object(id, size, fetch), habit: o.habitOf(s, key)}, nil
}

// identify returns an object's size, and what tells it from an earlier one of that name and size.
func (o *opener) identify(ctx context.Context, s *store.Store, key store.Key, size, modTime int64) (int64, string, error) {
	if size >= 0 && modTime != 0 {
		return size, strconv.FormatInt(modTime, 10), nil
	}
	if !strings.HasPrefix(path.Base(string(key)), "deletion_vector_") {
		found, err := s.Stat(ctx, key)
		return found.Size, found.ETag, err
	}
	// The log has no size for a deletion vector's file, but its name holds a UUID.
	known, err := o.cache.Get(ctx, "object size "+s.Identity(key), func(ctx context.Context) ([]byte, error) {
		found, err := s.Stat(ctx, key)
		return binary.LittleEndian.AppendUint64(nil, uint64(found.Size)), err
	})
	if err != nil {
		return 0, "", err
	}
	return int64(binary.LittleEndian.Uint64(known)), "", nil
}

// habitOf keeps a table's checkpoints apart from its data, which has other columns.
func (o *opener) habitOf(s *store.Store, key store.Key) *habit {
	var dir store.Key
	if strings.HasPrefix(string(key), "_delta_log/") {
		dir = "_delta_log"
	}
	id := s.Identity(dir)
	if h, ok := o.habits.Get(id); ok {
		return h
	}
	h := &habit{}
	if first, raced, _ := o.habits.PeekOrAdd(id, h); raced {
		return first
	}
	return h
}
