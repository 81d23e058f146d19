package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"deltafs/delta/fault"
)

// logFlags say where and how a mount logs.
type logFlags struct{ file, format, level string }

func declareLogFlags(cmd *cobra.Command) *logFlags {
	f := &logFlags{}
	cmd.Flags().StringVar(&f.file, "log-file", "",
		"append the log to `FILE` (default standard error, or ~/.local/state/deltafs/deltafs.log in the background)")
	cmd.Flags().StringVar(&f.format, "log-format", "text", "write the log as `FORMAT`: text or json")
	cmd.Flags().StringVar(&f.level, "log-level", "info", "log `LEVEL` and above: debug, info, warn or error")
	return f
}

// around gives m its logger while next runs.
func (f *logFlags) around(m *mounting, out io.Writer, detached bool, next func() error) error {
	var level slog.Level
	if level.UnmarshalText([]byte(f.level)) != nil {
		return fault.New(fault.Usage, "--log-level must be debug, info, warn or error")
	}
	if f.format != "text" && f.format != "json" {
		return fault.New(fault.Usage, "--log-format must be text or json")
	}
	if f.file != "" || detached {
		file, err := openLog(f.file)
		if err != nil {
			return fmt.Errorf("open the log: %w; choose another with --log-file", err)
		}
		defer file.Close()
		out = file
		if detached { // so that a crash leaves its trace
			if err := unix.Dup3(int(file.Fd()), unix.Stderr, 0); err != nil {
				return err
			}
		}
	}
	options := &slog.HandlerOptions{Level: level}
	m.Options.Logger = slog.New(slog.NewTextHandler(out, options))
	if f.format == "json" {
		m.Options.Logger = slog.New(slog.NewJSONHandler(out, options))
	}
	slog.SetDefault(m.Options.Logger)
	return next()
}

func openLog(path string) (*os.File, error) {
	if path == "" {
		dir, err := resolveStateDir("")
		if err != nil {
			return nil, err
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		path = filepath.Join(dir, "deltafs.log")
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}
