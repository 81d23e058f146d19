// Package cached reads an object store's files through a cache, and fetches what
// their readers will want next: more of a sequential read, the same columns of
// later row groups, and the same columns of the files that come after.
//
// It sees only byte ranges, since the readers are other programs. A Parquet
// footer tells it which columns those ranges are.
package cached

import (
	"context"
	"fmt"
	"io"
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
	id := fmt.Sprintf("%s %d %d", s.Identity(key), size, modTime)
	if size < 0 || modTime == 0 {
		// Without both, nothing tells this object from an earlier one of its name.
		found, err := s.Stat(ctx, key)
		if err != nil {
			return nil, err
		}
		size, id = found.Size, fmt.Sprintf("%s %d %s", s.Identity(key), found.Size, found.ETag)
	}
	fetch := func(ctx context.Context, off, length int64, consume func(io.Reader) error) error {
		return s.ReadRange(ctx, key, size, off, length, consume)
	}
	return &reader{opener: o, id: id, object: o.cache.Object(id, size, fetch), habit: o.habitOf(s, key)}, nil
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
