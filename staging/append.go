package staging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/cespare/xxhash/v2"

	"deltafs/delta/fault"
)

// Append commits from, a path in the area, as if it were named name in @append.
// A file leaves a receipt of that name. What isn't committed ends up in @staging.
func (a *Area) Append(ctx context.Context, from, name string, commit Commit) error {
	back, staged := strings.CutPrefix(from, StagingDir+"/")
	if !staged {
		back = name
	}
	c := &claim{Moves: []move{{From: from, As: name, Back: back}}}
	done, err := a.takeTurn(ctx, name)
	if err != nil {
		return err
	}
	defer done()
	if info, err := os.Lstat(a.path(from)); err != nil {
		return err
	} else if info.Mode().IsRegular() {
		c.Receipt, c.Size = name, info.Size()
		file, err := os.Open(a.path(from))
		if err != nil {
			return err
		}
		// A deleted file's blocks are freed when it is closed, which nobody need wait for.
		defer func() { go file.Close() }()
		if c.Digest, err = digest(file); err != nil {
			return err
		}
		// DuckDB writes tmp_NAME when NAME exists, and renames it afterwards.
		for _, earlier := range []string{name, strings.TrimPrefix(name, "tmp_")} {
			if r, err := a.Receipt(earlier); err == nil && r.digest == c.Digest && r.Size == c.Size {
				err := fault.New(fault.Exists, "these bytes were already appended as %s; to append them again, remove %s/%s first",
					earlier, AppendDir, earlier)
				if staged {
					a.explain(back, err)
				}
				return err
			}
		}
	}
	return a.run(ctx, c, commit)
}

// takeTurn orders appends of one name, so that each sees the last one's receipt.
func (a *Area) takeTurn(ctx context.Context, name string) (done func(), err error) {
	for {
		a.mu.Lock()
		busy, taken := a.appending[name]
		if !taken {
			busy = make(chan struct{})
			a.appending[name] = busy
		}
		a.mu.Unlock()
		if !taken {
			return func() {
				a.mu.Lock()
				defer a.mu.Unlock()
				delete(a.appending, name)
				close(busy)
			}, nil
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func digest(r io.Reader) (string, error) {
	sum := xxhash.New()
	_, err := io.Copy(sum, r)
	return fmt.Sprintf("xxh64:%016x", sum.Sum64()), err
}

// Upload is a file on its way into @append. It ends with Commit or Abandon.
type Upload struct {
	*os.File
	area *Area
	from string
}

// NewUpload starts an empty file that will be appended as name.
func (a *Area) NewUpload(name string) (*Upload, error) {
	dir, err := os.MkdirTemp(a.path(uploadsDir), "")
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		_ = os.Remove(dir)
		return nil, err
	}
	return &Upload{f, a, filepath.Join(uploadsDir, filepath.Base(dir), name)}, nil
}

// Commit appends the upload as name.
func (u *Upload) Commit(ctx context.Context, name string, commit Commit) error {
	err := u.area.Append(ctx, u.from, name, commit)
	if kind, _ := errors.AsType[fault.Kind](err); err != nil && kind != fault.Exists {
		u.Abandon(name, err) // unless Append has moved it already
	} else if err != nil {
		u.Discard() // the table has these bytes
	} else {
		go u.Discard() // only an empty directory is left
	}
	return err
}

// Abandon moves the upload to @staging, with the reason.
func (u *Upload) Abandon(name string, cause error) {
	_ = u.area.restage(u.area.path(u.from), name, cause) // if it can't, the next mount does
	_ = os.Remove(filepath.Dir(u.area.path(u.from)))
}

// Discard deletes the upload.
func (u *Upload) Discard() { _ = os.RemoveAll(filepath.Dir(u.area.path(u.from))) }
