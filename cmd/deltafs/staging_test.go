package main

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/posixtest"

	"deltafs/delta/deltatest"
)

func TestStagingIsAnOrdinaryDirectory(t *testing.T) {
	m := mount(t, deltatest.New(t, "id BIGINT").Dir)
	needLinks := []string{"Link", "LinkUnlinkRename", "OpenSymlinkRace", "SetattrSymlink", "SymlinkReadlink", "Tmpfile"}
	// This one wants a process's second fcntl lock to conflict with its first.
	// POSIX says it must not, and go-fuse leaves it out for local disks too.
	const notPOSIX = "FcntlFlockLocksFile"
	for name, test := range posixtest.All {
		if !slices.Contains(needLinks, name) && name != notPOSIX {
			t.Run(name, func(t *testing.T) {
				noError(t, os.Mkdir(m.path("@staging", name), 0o755))
				test(t, m.path("@staging", name))
			})
		}
	}
}

func TestAFileOpenForWritingFailsItsBatch(t *testing.T) {
	table := deltatest.New(t, "id BIGINT")
	m := mount(t, table.Dir)
	noError(t, os.Mkdir(m.path("@staging/job"), 0o755))
	f, err := os.Create(m.path("@staging/job/a.csv"))
	noError(t, err)
	_, err = f.WriteString("id\n1\n")
	noError(t, err)
	if err := os.Rename(m.path("@staging/job"), m.path("@append/job")); !errors.Is(err, syscall.EBUSY) {
		t.Errorf("while open: %v", err)
	}
	_, err = f.WriteString("2\n")
	noError(t, errors.Join(err, f.Close(), os.Rename(m.path("@staging/job"), m.path("@append/job"))))
	if staged := namesIn(t, m.path("@staging")); len(table.Rows()) != 2 || staged != "" {
		t.Errorf("%d rows, and @staging has %q", len(table.Rows()), staged)
	}
}

func TestAControlLineRunsOnceAndOnlyWhole(t *testing.T) {
	table := deltatest.New(t, "id BIGINT")
	table.Append([]any{1}, []any{2}, []any{3})
	control := mount(t, table.Dir).path("@ctl/delete")

	// A killed writer's line lacks its end, and the fork before it closes a copy of the file.
	try(t, "perl", "-e", `open(F, ">", $ARGV[0]); syswrite(F, "--where true"); system("true"); kill(9, $$)`, control)
	if len(table.Rows()) != 3 {
		t.Fatalf("a killed writer's line ran: %v", table.Rows())
	}

	f, err := os.OpenFile(control, os.O_WRONLY, 0)
	noError(t, err)
	for _, part := range []string{"--where 'id ", "= 1'\r\n", "\n"} {
		_, err = f.WriteString(part)
		noError(t, err)
	}
	if _, err := f.WriteString("--where true\n"); !errors.Is(err, syscall.EINVAL) {
		t.Errorf("a second line: %v", err)
	}
	noError(t, f.Close())
	noError(t, os.WriteFile(control, []byte("--where id=2"), 0))
	if err := os.WriteFile(control, []byte(strings.Repeat("x", 2<<20)), 0); !errors.Is(err, syscall.EFBIG) {
		t.Errorf("an endless line: %v", err)
	}
	if version := table.Snapshot().Version; version != 3 || len(table.Rows()) != 1 {
		t.Errorf("version %d has %v", version, table.Rows())
	}
}
