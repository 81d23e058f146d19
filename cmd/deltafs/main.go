// Command deltafs mounts Delta Lake tables as directories, and writes to and
// maintains them.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"deltafs/delta/fault"
	_ "deltafs/delta/store/cloud" // adds the object stores
)

// version is set by the release build.
var version string

// commands holds a constructor for each subcommand. Each adds its own in init.
var commands []func() *cobra.Command

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop; a second one ends the process.
	context.AfterFunc(ctx, stop)
	if isMountHelper(os.Args[0]) {
		os.Exit(runMountHelper(ctx, os.Args[1:]))
	}
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:     "deltafs",
		Short:   "Use a Delta Lake table as ordinary files",
		Example: "  deltafs demo\n  deltafs mount s3://lake/orders mnt",
		Version: buildVersion(),
	}
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// execute runs a command line and returns its exit code.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := runCommand(ctx, root, args)
	if err == nil {
		return 0
	}
	if errors.Is(err, context.Canceled) && !errors.Is(err, fault.Unknown) {
		err = errors.New("interrupted")
	}
	fmt.Fprintln(stderr, "deltafs:", printableLines(err.Error()))
	if errors.Is(err, fault.Usage) {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return 2
	}
	return 1
}

// runCommand makes any error from before a command starts a usage error.
func runCommand(ctx context.Context, root *cobra.Command, args []string) (*cobra.Command, error) {
	started := false
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		err = fault.New(fault.Usage, "%w", err)
	}
	return cmd, err
}
