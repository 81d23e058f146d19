package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"deltafs/delta/fault"
	"deltafs/fs"
)

// controlFiles are the operations that a mount offers in @ctl.
var controlFiles = []string{"alter", "checkpoint", "commit", "delete", "optimize", "restore", "update", "vacuum"}

func init() {
	mountHooks = append(mountHooks, func(cmd *cobra.Command) mountHook {
		stateDir := cmd.Flags().String("state-dir", "", "keep staged files and receipts in `DIR` (default ~/.local/state/deltafs)")
		return func(_ context.Context, m *mounting, next func() error) error {
			if m.ReadOnly {
				return next()
			}
			dir, err := resolveStateDir(*stateDir)
			if err != nil {
				return err
			}
			background := newCheckpointer()
			defer background.wait()
			m.Options.Writes = &fs.Writable{
				StateDir: dir,
				Usage:    controlUsage(),
				Run: func(ctx context.Context, c fs.Command) ([]byte, error) {
					background.watch(c.Table)
					return runControl(ctx, c)
				},
			}
			return next()
		}
	})
}

func resolveStateDir(flag string) (string, error) {
	if flag != "" {
		return filepath.Abs(flag)
	}
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "deltafs"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", errors.New("there is no home directory for staged files; give --state-dir, or mount --read-only")
	}
	return filepath.Join(home, ".local", "state", "deltafs"), nil
}

func controlUsage() map[string]string {
	usage := map[string]string{}
	for _, op := range operations {
		cmd := op.command(&session{}, nil)
		if !slices.Contains(controlFiles, cmd.Name()) {
			continue
		}
		_ = cmd.Flags().MarkHidden("json")
		_, args, _ := strings.Cut(op.use, "TABLE")
		usage[cmd.Name()] = op.short + "\n\nWrite one line to this file, then read it for the result:\n  " +
			strings.TrimSpace(args+" [flags]") + "\nThe line \"run\" uses the defaults. Paths are relative to @staging.\n\n" +
			cmd.Flags().FlagUsages()
	}
	return usage
}

// runControl runs a control line through the parser of the command of that name.
func runControl(ctx context.Context, c fs.Command) ([]byte, error) {
	i := slices.IndexFunc(operations, func(op operation) bool { return strings.HasPrefix(op.use, c.Name+" ") })
	s := &session{table: c.Table, inputs: c.Inputs}
	s.observe = c.Progress
	var result bytes.Buffer
	cmd := operations[i].command(s, func(r report) error { return fault.WriteJSON(&result, r) })
	cmd.SetOut(io.Discard)
	cmd.CompletionOptions.DisableDefaultCmd = true
	_, err := runCommand(ctx, cmd, append([]string{c.Table.Store().String()}, c.Args...))
	if err == nil && cmd.Flags().Changed("help") {
		err = fault.New(fault.Usage, "nothing was run; for its flags, run: deltafs %s --help", c.Name)
	}
	return result.Bytes(), err
}
