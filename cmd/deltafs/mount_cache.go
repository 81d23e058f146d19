package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"deltafs/cache"
	"deltafs/delta"
	"deltafs/delta/store"
	"deltafs/delta/store/cached"
)

func init() {
	mountHooks = append(mountHooks, func(cmd *cobra.Command) mountHook {
		disk, memory := byteSize(10<<30), byteSize(128<<20)
		dir := cmd.Flags().String("cache-dir", "", "cache remote blocks and derived bytes in `DIR` (default ~/.cache/deltafs)")
		cmd.Flags().Var(&disk, "cache-size", "most that the cache directory may hold; 0 for no disk cache")
		cmd.Flags().Var(&memory, "cache-memory", "most that the cache may hold in memory")
		return func(_ context.Context, m *mounting, next func() error) error {
			c, err := openCache(*dir, cache.Options{Disk: int64(disk), Memory: int64(memory)})
			if err != nil && (*dir == "" || errors.Is(err, syscall.ENOSPC)) {
				m.Options.Logger.Warn("caching in memory only", "cause", err)
				c, err = cache.Open("", cache.Options{Memory: int64(memory)})
			}
			if err != nil {
				return err
			}
			defer c.Close()
			opener := cached.Opener(c)
			m.Options.Cache = c
			m.Options.OpenTable = func(ctx context.Context, s *store.Store) (*delta.Table, error) {
				return delta.Open(ctx, s, delta.Options{Opener: opener})
			}
			return next()
		}
	})
}

func openCache(dir string, opts cache.Options) (*cache.Cache, error) {
	if dir == "" && opts.Disk > 0 {
		base, err := os.UserCacheDir()
		if err != nil {
			return nil, err
		}
		dir = filepath.Join(base, "deltafs")
	}
	return cache.Open(dir, opts)
}
