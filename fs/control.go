package fs

import (
	"context"
	"encoding/json"
	"sync"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"deltafs/delta/fault"
)

const controlDirName = "@ctl"

// controlDir is @ctl.
type controlDir struct {
	gofs.Inode
	readOnly
	writer   *writer
	ino      uint64
	controls map[string]*control
}

func newControlDir(w *writer) *controlDir {
	d := &controlDir{writer: w, controls: map[string]*control{}}
	d.ino = inodeID(gofs.StableAttr{}, controlDirName, string(w.table.key), syscall.S_IFDIR).Ino
	for name, usage := range w.Usage {
		d.controls[name] = &control{writer: w, name: name, shown: []byte(usage)}
	}
	return d
}

func (d *controlDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	attrs{modTime: d.writer.table.server.started}.fill(&out.Attr, dirMode)
	out.Ino = d.ino
	return 0
}

func (d *controlDir) OpendirHandle(context.Context, uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	modes := map[string]uint32{}
	for name := range d.controls {
		modes[name] = syscall.S_IFREG
	}
	return listedDir(modes), 0, 0
}

// Lookup makes a new inode each time, with the same number. The kernel locks an
// inode for as long as a write to it lasts, and that must not hold up other callers.
func (d *controlDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	c, ok := d.controls[name]
	if !ok {
		return nil, syscall.ENOENT
	}
	c.describe(&out.Attr)
	id := inodeID(d.StableAttr(), name, "", syscall.S_IFREG)
	id.Gen = nodeCount.Add(1)
	return d.NewInode(ctx, &controlFile{control: c}, id), 0
}

// control is the state behind one control file.
type control struct {
	writer *writer
	name   string

	mu       sync.Mutex
	shown    []byte    // usage, or the result of the last command to end
	progress *progress // of the last command to start, unless one has ended since
}

// progress is what a control file shows while its command runs.
type progress struct {
	Running string `json:"running"`
	Stage   string `json:"stage,omitempty"`
	Done    int64  `json:"done"`
	Total   int64  `json:"total"`
}

func jsonLine(v any) []byte {
	data, _ := json.Marshal(v) // only plain strings and numbers come here
	return append(data, '\n')
}

func (c *control) content() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.progress != nil {
		return jsonLine(c.progress)
	}
	return c.shown
}

func (c *control) describe(out *fuse.Attr) {
	attrs{int64(len(c.content())), c.writer.table.server.started}.fill(out, syscall.S_IFREG|0o600)
}

// run runs the command line in text, and keeps its result for readers.
func (c *control) run(ctx context.Context, text []byte) syscall.Errno {
	return c.writer.change(ctx, c.name, controlDirName+"/"+c.name, func(ctx context.Context) error {
		var result []byte
		err := guarded(func() (err error) {
			result, err = c.execute(ctx, text)
			return err
		})
		if errno(err) == syscall.EINTR {
			result = jsonLine(map[string]string{"error": "interrupted"})
		} else if err != nil {
			result = jsonLine(map[string]string{"error": fault.Printable(err.Error())})
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.shown, c.progress = result, nil
		return err
	})
}

func (c *control) execute(ctx context.Context, text []byte) ([]byte, error) {
	args, err := splitControlLine(string(text))
	if err != nil {
		return nil, err
	}
	p := &progress{Running: c.name}
	c.mu.Lock()
	c.progress = p
	c.mu.Unlock()
	return c.writer.Run(ctx, Command{
		Table: c.writer.table.delta, Name: c.name, Args: args, Inputs: c.writer.area.Commit,
		Progress: func(stage string, done, total int64) {
			c.mu.Lock()
			defer c.mu.Unlock()
			p.Stage, p.Done, p.Total = stage, done, total
		},
	})
}
