package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"deltafs/delta/fault"
	"deltafs/demo"
	"deltafs/fs"
)

func init() { commands = append(commands, demoCommand) }

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo [DIR]",
		Short: "Mount a sample table, and show things to try",
		Long: `Build a table of orders with a history, mount it until Ctrl-C, and show things
to try. Everything goes in DIR, which must be new or empty, and stays there. By
default it is a new temporary directory.`,
		Args: cobra.MaximumNArgs(1),
	}
	serve := setUpMount(cmd)
	cmd.Flags().VisitAll(func(f *pflag.Flag) { f.Hidden = true })
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, err := makeDemoDir(args)
		if err != nil {
			return err
		}
		history, err := demo.Build(cmd.Context(), dir)
		if err != nil {
			return err
		}
		for flag, name := range map[string]string{"cache-dir": ".cache", "state-dir": ".state"} {
			if err := cmd.Flags().Set(flag, filepath.Join(dir, name)); err != nil {
				return err
			}
		}
		err = serve(cmd.Context(), filepath.Join(dir, demo.TableDir), filepath.Join(dir, demo.MountDir), func(*fs.Server) error {
			printTour(cmd.OutOrStdout(), dir, history)
			return nil
		})
		fmt.Fprintf(cmd.OutOrStdout(), "The demo's files are in %s; remove it when you are done.\n", printable(dir))
		return err
	}
	return cmd
}

func makeDemoDir(args []string) (string, error) {
	if len(args) == 0 {
		return os.MkdirTemp("", "deltafs-demo-")
	}
	dir, err := filepath.Abs(args[0])
	if err != nil {
		return "", err
	}
	switch entries, err := os.ReadDir(dir); {
	case errors.Is(err, os.ErrNotExist):
		return dir, os.MkdirAll(dir, 0o777)
	case len(entries) > 0:
		return "", fault.New(fault.Exists, "%s is not empty; give the demo a new directory", dir)
	default:
		return dir, err
	}
}

func printTour(w io.Writer, dir string, history []string) {
	fmt.Fprintln(w, "A Delta table of orders is mounted. Its versions:")
	for version, what := range history {
		fmt.Fprintf(w, "  %d  %s\n", version, what)
	}
	fmt.Fprintf(w, "\nIn another terminal:\n\n    cd '%s'\n", printable(strings.ReplaceAll(dir, "'", `'\''`)))
	for _, step := range demo.Tour() {
		fmt.Fprintf(w, "\n    # %s\n    %s\n", step.Title, strings.Join(step.Commands, "\n    "))
	}
	fmt.Fprintln(w, "\nPress Ctrl-C here to unmount.")
}
