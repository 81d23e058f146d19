// Package fs serves Delta tables as a FUSE filesystem: versions as directories
// of true Parquet files, and views of them as single files. docs/semantics.md
// says what each system call does.
//
// Three rules hold for every node:
//
//   - An inode's bytes never change. Its number is a hash of its parent, its name
//     and the identity of its content, so new content is a new inode and the
//     kernel may cache pages for ever.
//   - LOOKUP and READDIRPLUS read no data file and build nothing. An unknown size
//     goes out with no attribute timeout, and GETATTR settles it.
//   - Nothing reads storage unless a request asks for it.
package fs

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"deltafs/cache"
	"deltafs/delta"
	"deltafs/delta/store"
)

// Options says what to mount, and how.
type Options struct {
	// Source is a table, or a folder with tables somewhere below it.
	Source *store.Store
	// OpenTable opens Source, or a table below it when that is first entered.
	OpenTable func(context.Context, *store.Store) (*delta.Table, error)
	// Cache keeps derived bytes and sizes. It may be nil.
	Cache *cache.Cache
	// Refresh is how long a look at a table's log stays good.
	Refresh time.Duration
	// Writes adds the writable entries to each table. Nil mounts read-only.
	Writes Writes
	// AllowOther lets other users read the mount.
	AllowOther bool
	// NoPassthrough keeps the kernel from reading stored files by itself.
	NoPassthrough bool
	// Logger receives every explained error. The default is slog's.
	Logger *slog.Logger
	// Observe, if set, is called after each request that deltafs answers.
	Observe func(op string, took time.Duration, errno syscall.Errno)
}

// Writes is the write side of a mount.
type Writes interface {
	// attach returns the entries to add to t's root, once per table. Their nodes
	// live as long as the mount, and Getattr gives each its type and mode.
	attach(ctx context.Context, t *table) (map[string]gofs.InodeEmbedder, error)
}

// Server is a running mount.
type Server struct {
	opts    Options
	dir     string // absolute, without symlinks
	started time.Time
	fuse    *fuse.Server
	mount   *mountinfo.Info // nil if the mount table doesn't show it

	// life ends with the mount; work that outlives a request runs under it.
	life context.Context
	end  context.CancelFunc

	tables  *memo[store.Key, *table] // never evicted
	ways    sync.Map                 // has the store.Key of each open table, and of the folders above it
	trees   *memo[selection, *loaded]
	diffs   *memo[selection, difference]
	built   *memo[oneFile, *sharedContent]
	inodes  *inodeBudget
	settled sync.Map // gofs.StableAttr to the *fileNode that told the kernel its size
	threads *threadGroups
}

const (
	// maxRequest keeps a spliced reply and its header within a pipe's 1 MiB limit.
	maxRequest = 512 << 10
	// Versions, differences and one-file views that stay built while unused.
	keptVersions, keptDiffs, keptViews = 8, 4, 8
)

// Mount serves opts.Source on dir, and returns once the mount is ready. ctx
// bounds the start only.
func Mount(ctx context.Context, dir string, opts Options) (*Server, error) {
	if opts.Logger == nil {
		opts.Logger = slog.Default()
	}
	dir, err := prepareMountPoint(dir, opts.Source)
	if err != nil {
		return nil, err
	}
	s := &Server{opts: opts, dir: dir, started: time.Now(), threads: newThreadGroups()}
	s.life, s.end = context.WithCancel(context.WithoutCancel(ctx))
	s.tables = newMemo[store.Key, *table](s.life, math.MaxInt, nil)
	s.trees = newMemo[selection, *loaded](s.life, keptVersions, nil)
	s.diffs = newMemo[selection, difference](s.life, keptDiffs, nil)
	s.built = newMemo[oneFile](s.life, keptViews, (*sharedContent).release)
	s.inodes = newInodeBudget()

	top := &place{server: s}
	root := &dirNode{server: s, dir: top}
	if err := top.check(ctx); err != nil {
		s.end()
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		s.end()
		return nil, fmt.Errorf("make the mount point: %w", err)
	}
	if s.fuse, err = gofs.Mount(dir, root, s.fuseOptions()); err != nil {
		s.end()
		return nil, explainMountFailure(dir, opts.AllowOther, err)
	}
	if s.mount, err = mountedAt(dir); err == nil && s.mount != nil {
		widenReadAhead(s.mount, opts.Source.IsLocal())
	}
	go s.inodes.run(s.life, root.EmbeddedInode(), dir)
	go func() {
		s.fuse.Wait()
		s.end()
	}()
	return s, nil
}

func (s *Server) fuseOptions() *gofs.Options {
	logger := slog.NewLogLogger(s.opts.Logger.Handler(), slog.LevelDebug)
	o := &gofs.Options{
		UID:            uint32(os.Getuid()),
		GID:            uint32(os.Getgid()),
		RootStableAttr: &gofs.StableAttr{Ino: 1},
		Logger:         logger,
		MountOptions: fuse.MountOptions{
			Name:        subtype,
			FsName:      s.opts.Source.String(),
			AllowOther:  s.opts.AllowOther,
			DirectMount: true,
			// Besides guarding the owner's entries from other users, this makes the
			// kernel ask for expired attributes before each open, so that mmap and
			// sendfile never meet an unsettled size.
			Options:                  []string{"default_permissions"},
			MaxWrite:                 requestSize(s.opts.Source.IsLocal()),
			MaxBackground:            64,
			MaxStackDepth:            2, // passthrough to a table on overlayfs
			DisableXAttrs:            true,
			ExplicitDataCacheControl: true,
			Logger:                   logger,
			PanicHandler: func(p any) fuse.Status {
				s.opts.Logger.Error("internal error; please report it", "panic", p, "stack", string(debug.Stack()))
				return fuse.EIO
			},
		},
	}
	if s.opts.Writes == nil {
		o.Options = append(o.Options, "ro")
	}
	if s.opts.NoPassthrough {
		o.DisabledCapabilities = fuse.CAP_PASSTHROUGH
	}
	return o
}

// Dir returns the absolute path of the mount point.
func (s *Server) Dir() string { return s.dir }

// Done is closed once the filesystem is unmounted, by anyone.
func (s *Server) Done() <-chan struct{} { return s.life.Done() }

// Close unmounts and cancels the work in flight. A busy mount is detached: its
// path is free at once, and files still open fail when the process exits.
func (s *Server) Close() error {
	defer s.end()
	if s.life.Err() != nil {
		return nil
	}
	// After a lazy unmount, the directory may be free or have a new mount.
	if now, err := mountedAt(s.dir); err != nil || now == nil || s.mount == nil || now.ID != s.mount.ID {
		return err
	}
	return Unmount(s.dir, true)
}

func (s *Server) logError(path string, code syscall.Errno, err error) {
	s.opts.Logger.Warn("request failed", "path", filepath.Join(s.dir, path), "errno", unix.ErrnoName(code), "cause", err)
}
