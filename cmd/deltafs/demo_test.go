package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestEveryCommandThatTheDemoPrintsWorks(t *testing.T) {
	needFUSE(t)
	dir := filepath.Join(t.TempDir(), "it's a demo")
	d := &daemon{dir: filepath.Join(dir, "mnt"), cmd: exec.Command("deltafs", "demo", dir), exited: make(chan struct{})}
	d.cmd.Stdout, d.cmd.Stderr = d, d
	if err := d.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = d.cmd.Wait()
		close(d.exited)
	}()
	t.Cleanup(d.cleanUp)
	for !strings.Contains(d.log(), "Press Ctrl-C") {
		select {
		case <-d.exited:
			t.Fatal(d.log())
		case <-time.After(5 * time.Millisecond):
		}
	}

	var cd string
	var counts []int
	for line := range strings.Lines(d.log()) {
		command, indented := strings.CutPrefix(line, "    ")
		switch {
		case !indented || command[0] == '#':
		case cd == "":
			cd = command
		default:
			output := run(t, "sh", "-ec", cd+command)
			if output == "" && !strings.HasPrefix(command, "cp ") {
				t.Errorf("no output from %s", command)
			}
			if strings.HasPrefix(command, "wc ") {
				n, _ := strconv.Atoi(strings.Fields(output)[0])
				counts = append(counts, n)
			}
		}
	}
	if len(counts) != 2 || counts[1] < 2*counts[0] {
		t.Errorf("GD's orders before and after the recovery: %v", counts)
	}
	// Six days of 2,000 orders, each once, and the header.
	if got := run(t, "sh", "-ec", cd+"cut -d, -f1 mnt/@latest.csv | sort | uniq -u | wc -l"); strings.TrimSpace(got) != "12001" {
		t.Errorf("the table ends with %s orders", got)
	}

	d.stop(syscall.SIGINT)
	if entries, err := os.ReadDir(d.dir); d.cmd.ProcessState.ExitCode() != 0 || len(entries) > 0 {
		t.Errorf("after Ctrl-C: %v, %v, %v\n%s", d.cmd.ProcessState, entries, err, d.log())
	}
	if again := try(t, "deltafs", "demo", dir); again.code != 1 || !strings.Contains(again.stderr, "is not empty") {
		t.Errorf("a second demo in the same directory: %+v", again)
	}
}
