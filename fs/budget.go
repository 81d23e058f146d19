package fs

import (
	"context"
	"path/filepath"
	"sync/atomic"

	gofs "github.com/hanwen/go-fuse/v2/fs"
)

// maxNewInodes is how many inodes the kernel may collect before it is told to drop them.
const maxNewInodes = 150_000

// inodeBudget bounds the daemon's memory under a crawler. The kernel keeps every
// inode it has seen until the whole machine is short of memory, and go-fuse keeps
// a node for each.
type inodeBudget struct {
	spent atomic.Int64
	over  chan struct{}
}

func newInodeBudget() *inodeBudget { return &inodeBudget{over: make(chan struct{}, 1)} }

// spend counts a new inode.
func (b *inodeBudget) spend() {
	if b.spent.Add(1)%maxNewInodes == 0 {
		select {
		case b.over <- struct{}{}:
		default:
		}
	}
}

// run has a goroutine to itself, because a notification waits for the lookups in its directory.
func (b *inodeBudget) run(ctx context.Context, root *gofs.Inode, mountPoint string) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.over:
		}
		entered := map[string]bool{}
		for _, dir := range workingDirectories() {
			entered[dir] = true
		}
		dropBelow(root, mountPoint, entered)
	}
}

// dropBelow has the kernel forget the names below dir; open files and directories
// go on working. It spares writable nodes, and the way to each working directory,
// whose getcwd would fail. It reports whether anything was spared.
func dropBelow(dir *gofs.Inode, path string, entered map[string]bool) (spared bool) {
	for name, child := range dir.Children() {
		var keep bool
		switch child.Operations().(type) {
		case *fileNode:
		case *dirNode:
			keep = dropBelow(child, filepath.Join(path, name), entered)
		default:
			keep = true
		}
		if !keep {
			_ = dir.NotifyEntry(name) // fails only if the kernel has nothing to forget
		}
		spared = spared || keep
	}
	return spared || entered[path]
}
