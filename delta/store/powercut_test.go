package store_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"deltafs/delta"
	"deltafs/delta/deltatest"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
	"deltafs/delta/store"
	"deltafs/delta/store/storetest"
)

// platter is what POSIX promises is on disk: each file's bytes and each
// directory's entries, as they were at its last fsync.
type platter struct {
	t       *testing.T
	root    string
	bytes   map[uint64][]byte // by inode
	entries map[uint64][]dirent
}

type dirent struct {
	name  string
	inode uint64
	isDir bool
}

func inodeOf(info os.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func (p *platter) liveEntries(dir string) (entries []dirent) {
	listed, _ := os.ReadDir(dir)
	for _, e := range listed {
		// Holding it open keeps its inode number from being used again.
		if file, err := os.Open(filepath.Join(dir, e.Name())); err == nil {
			p.t.Cleanup(func() { file.Close() })
			info, _ := file.Stat()
			entries = append(entries, dirent{e.Name(), inodeOf(info), e.IsDir()})
		}
	}
	return entries
}

func (p *platter) sync(f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		p.entries[inodeOf(info)] = p.liveEntries(f.Name())
		return nil
	}
	p.bytes[inodeOf(info)], err = os.ReadFile(fmt.Sprint("/proc/self/fd/", f.Fd()))
	return err
}

// cut returns a copy of what a power cut leaves. Unsynced bytes are lost. So are
// unsynced entries, but for those in directories that the kernel wrote early.
func (p *platter) cut(early func(dir string) bool) string {
	var restore func(live, to string, inode uint64) error
	restore = func(live, to string, inode uint64) error {
		entries, err := p.entries[inode], os.MkdirAll(to, 0o755)
		if early(live) {
			entries = p.liveEntries(live)
		}
		for _, e := range entries {
			if e.isDir {
				err = errors.Join(err, restore(filepath.Join(live, e.name), filepath.Join(to, e.name), e.inode))
			} else {
				err = errors.Join(err, os.WriteFile(filepath.Join(to, e.name), p.bytes[e.inode], 0o644))
			}
		}
		return err
	}
	after := p.t.TempDir()
	root, err := os.Stat(p.root)
	if err == nil {
		err = restore(p.root, after, inodeOf(root))
	}
	if err != nil {
		p.t.Error(err)
	}
	return after
}

// TestPowerCut cuts the power before every fsync of a table's life, and after
// every acknowledgement. What is left must hold the last acknowledged version or
// the one under way, whole.
func TestPowerCut(t *testing.T) {
	disk := &platter{t: t, root: t.TempDir(), bytes: map[uint64][]byte{}, entries: map[uint64][]dirent{}}
	type crash struct {
		dir          string
		acknowledged int64
	}
	var (
		mu      sync.Mutex
		crashes []crash
		rows    [][]string // by version
	)
	cut := func() {
		for _, early := range []func(string) bool{
			func(string) bool { return false },
			func(string) bool { return true },
			func(dir string) bool { return filepath.Base(dir) == "_delta_log" },
		} {
			crashes = append(crashes, crash{disk.cut(early), int64(len(rows) - 1)})
		}
	}
	store.InterceptSync(t, func(f *os.File) error {
		mu.Lock()
		defer mu.Unlock()
		cut()
		return disk.sync(f)
	})
	acknowledge := func(s *delta.Snapshot) *delta.Snapshot {
		rows = append(rows, deltatest.Rows(t, s))
		cut()
		return s
	}

	columns, err := schema.ParseDDL("id LONG, a STRING, b STRING")
	must(t, err)
	table := deltatest.NewIn(t, storetest.Open(t, disk.root+"/new/table"), columns, "a", "b", "delta.enableDeletionVectors=true")
	acknowledge(table.Snapshot())
	s := acknowledge(table.Append([]any{1, "x", "y"}, []any{2, "x", "y"}, []any{3, "z", "y"}, []any{4, "z", "y"}))
	s = acknowledge(table.Hide(slices.Collect(s.Files())[0], 0))
	_, err = s.Table.WriteCheckpoint(t.Context(), s)
	must(t, err)
	cut()
	checkpointed := crashes[len(crashes)-3].dir
	acknowledge(table.Append([]any{5, "x", "w"}))

	for _, c := range crashes {
		survivor, err := delta.Open(t.Context(), storetest.Open(t, c.dir+"/new/table"), delta.Options{})
		if c.acknowledged < 0 && errors.Is(err, fault.NotFound) {
			continue
		}
		must(t, err)
		s, err := survivor.Latest(t.Context())
		must(t, err)
		if got := deltatest.Rows(t, s); s.Version < c.acknowledged || !slices.Equal(got, rows[s.Version]) {
			t.Fatalf("version %d was acknowledged, and the cut left version %d with rows %v", c.acknowledged, s.Version, got)
		}
		// Readers pass over a torn checkpoint, so look at the files themselves.
		published, _ := filepath.Glob(c.dir + "/new/table/_delta_log/[^.]*")
		for _, path := range published {
			if info, err := os.Stat(path); err != nil || info.Size() == 0 {
				t.Fatalf("the cut left %s torn", filepath.Base(path))
			}
		}
	}
	if kept, _ := filepath.Glob(checkpointed + "/new/table/_delta_log/*checkpoint*"); len(kept) != 2 {
		t.Errorf("a checkpoint and _last_checkpoint were acknowledged, and the cut left %v", kept)
	}
}

func TestFailedDirectorySyncIsAnUnknownOutcome(t *testing.T) {
	s := storetest.Temp(t)
	store.InterceptSync(t, func(f *os.File) error {
		if f.Name() == s.String() {
			return syscall.EIO
		}
		return nil
	})
	if err := s.PutIfAbsent(t.Context(), "0.json", []byte("x")); !errors.Is(err, fault.Unknown) {
		t.Errorf("got %v", err)
	}
}
