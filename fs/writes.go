package fs

import (
	"context"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"

	"deltafs/delta"
	"deltafs/staging"
)

// Writable is the write side of a mount: @staging, @append and @ctl.
type Writable struct {
	// StateDir holds staged files and receipts.
	StateDir string
	// Usage has the help text of each control file, by name.
	Usage map[string]string
	// Run runs a command, and returns its result as JSON.
	Run func(context.Context, Command) ([]byte, error)
}

// Command is work asked of a mounted table.
type Command struct {
	Table *delta.Table
	Name  string
	// Args are the command's arguments after TABLE.
	Args []string
	// Inputs commits the staged input that Args name.
	Inputs func(ctx context.Context, names []string, commit staging.Commit) error
	// Progress is told how far long work has come.
	Progress func(stage string, done, total int64)
}

// writer is the write side of one table.
type writer struct {
	*Writable
	table   *table
	area    *staging.Area
	backing *gofs.LoopbackRoot
}

func (w *Writable) attach(_ context.Context, t *table) (map[string]gofs.InodeEmbedder, error) {
	area, err := staging.Open(t.server.life, w.StateDir, t.delta.Store().String(), t.server.dir, t.delta)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(t.server.life, func() { _ = area.Close() })
	var st syscall.Stat_t
	if err := syscall.Stat(area.Dir(), &st); err != nil {
		return nil, err
	}
	// The area's directories have the names of ours, so one loopback rooted at the
	// table serves both, and a file keeps its node when it moves between them.
	wr := &writer{w, t, area, &gofs.LoopbackRoot{Path: area.Dir(), Dev: st.Dev, RootNode: &tableRoot{table: t}}}
	return map[string]gofs.InodeEmbedder{
		staging.StagingDir: &stagingDir{wr.topNode(staging.StagingDir)},
		staging.AppendDir:  &appendDir{wr.topNode(staging.AppendDir)},
		controlDirName:     newControlDir(wr),
	}, nil
}

// tableRoot stands for a table's root inode, which doesn't exist until it is looked up.
type tableRoot struct {
	gofs.Inode
	table *table
}

func (r *tableRoot) EmbeddedInode() *gofs.Inode { return r.table.root.Load() }

// change runs work that may commit, on behalf of the request behind ctx.
func (w *writer) change(ctx context.Context, op, path string, work func(context.Context) error) syscall.Errno {
	n := node{server: w.table.server}
	return n.serve(ctx, op, "", func(ctx context.Context) error {
		began := time.Now()
		err := guarded(func() error { return work(ctx) })
		w.table.committed(ctx, began)
		// Programs take EINTR from close for success, and repeat a write that gets it.
		switch code := w.table.explain(path, err); code {
		case 0:
			return nil
		case syscall.EINTR:
			return syscall.ECANCELED
		default:
			return code
		}
	})
}

// appendAs runs the commit command, with its defaults, on the input that hold supplies.
func (w *writer) appendAs(ctx context.Context, name string, hold func(context.Context, staging.Commit) error) syscall.Errno {
	return w.change(ctx, "append", staging.AppendDir+"/"+name, func(ctx context.Context) error {
		return hold(ctx, func(paths []string, claim delta.Claim) error {
			_, err := w.Run(ctx, Command{
				Table: w.table.delta, Name: "commit", Args: []string{"--", name},
				Inputs:   func(_ context.Context, _ []string, commit staging.Commit) error { return commit(paths, claim) },
				Progress: func(string, int64, int64) {},
			})
			return err
		})
	})
}
