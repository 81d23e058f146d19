package main

import (
	"context"
	"errors"
	"log/slog"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/store"
	"deltafs/fs"
)

// mounting is one run of the mount command, as its hooks see it.
type mounting struct {
	Source, Dir  string
	ReadOnly     bool
	StoreOptions store.Options
	// Options lacks its Source until every hook has called next.
	Options fs.Options
	// Ready functions run once the mount answers. An error unmounts it.
	Ready []func(*fs.Server) error
}

// A mountHook adds one concern to a mount. It may change m, and then calls next,
// which returns when the filesystem has been unmounted.
type mountHook = func(ctx context.Context, m *mounting, next func() error) error

// mountHooks declare their flags and return their hook. Each adds itself in
// init; earlier ones wrap later ones.
var mountHooks []func(cmd *cobra.Command) mountHook

func init() { commands = append(commands, mountCommand) }

func mountCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mount SOURCE DIR",
		Short: "Show a table's versions as directories",
		Long: `Show a table's versions as directories of Parquet files, until Ctrl-C or
"deltafs unmount DIR". DIR/README explains the layout.

SOURCE is a table, or a folder or bucket prefix with tables below it, each of
which then appears under its own path. DIR is an empty or new directory.`,
		Example: "  deltafs mount ./orders mnt\n  deltafs mount s3://lake/silver mnt --read-only --daemon",
		Args:    cobra.ExactArgs(2),
	}
	serve := setUpMount(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return serve(cmd.Context(), args[0], args[1], nil)
	}
	return cmd
}

// setUpMount declares a mount's flags on cmd, and returns the function that
// serves one. That calls ready, if not nil, once the mount answers.
func setUpMount(cmd *cobra.Command) func(ctx context.Context, source, dir string, ready func(*fs.Server) error) error {
	m := &mounting{}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&m.ReadOnly, "read-only", false, "leave out @staging, @append and @ctl")
	flags.BoolVar(&m.Options.AllowOther, "allow-other", false, "let other users read the mount")
	flags.StringArrayVar(&m.StoreOptions.AllowExternal, "allow-external", nil,
		"open files outside the table that lie under `PREFIX` (repeatable)")
	flags.DurationVar(&m.Options.Refresh, "refresh", time.Second, "how soon other writers' commits show")
	flags.BoolVar(&m.Options.NoPassthrough, "no-passthrough", false, "never let the kernel read stored files directly")
	var hooks []mountHook
	for _, declare := range mountHooks {
		hooks = append(hooks, declare(cmd))
	}

	return func(ctx context.Context, source, dir string, ready func(*fs.Server) error) error {
		if m.Options.Refresh < 0 {
			return fault.New(fault.Usage, "--refresh can't be negative")
		}
		m.Source, m.Dir = source, dir
		m.Options.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		m.Options.OpenTable = func(ctx context.Context, s *store.Store) (*delta.Table, error) {
			return delta.Open(ctx, s, delta.Options{})
		}
		if ready != nil {
			m.Ready = append(m.Ready, ready)
		}
		return m.through(ctx, hooks)
	}
}

func (m *mounting) through(ctx context.Context, hooks []mountHook) error {
	if len(hooks) == 0 {
		return m.serve(ctx)
	}
	return hooks[0](ctx, m, func() error { return m.through(ctx, hooks[1:]) })
}

// serve runs the filesystem until ctx ends or somebody unmounts it.
func (m *mounting) serve(ctx context.Context) error {
	// Neither a closed log pipe nor a closed terminal may leave a dead mount point.
	signal.Ignore(syscall.SIGPIPE)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	source, err := store.Open(ctx, m.Source, m.StoreOptions)
	if err != nil {
		return err
	}
	defer source.Close()
	m.Options.Source = source
	server, err := fs.Mount(ctx, m.Dir, m.Options)
	if err != nil {
		return err
	}
	m.Options.Logger.Info("mounted", "source", source.String(), "dir", server.Dir())
	for _, ready := range m.Ready {
		if err := ready(server); err != nil {
			return errors.Join(err, server.Close())
		}
	}
	select {
	case <-ctx.Done():
	case <-server.Done():
	}
	if err := server.Close(); err != nil {
		return err
	}
	m.Options.Logger.Info("unmounted", "dir", server.Dir())
	return nil
}
