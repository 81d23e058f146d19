package main

import (
	"github.com/spf13/cobra"

	"deltafs/fs"
)

func init() { commands = append(commands, unmountCommand) }

func unmountCommand() *cobra.Command {
	var lazy bool
	cmd := &cobra.Command{
		Use:     "unmount DIR",
		Aliases: []string{"umount"},
		Short:   "Unmount, and end the process that serves DIR",
		Long:    "Unmount, and end the process that serves DIR. This also clears the mount point of one that was killed.",
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return fs.Unmount(args[0], lazy) },
	}
	cmd.Flags().BoolVarP(&lazy, "lazy", "l", false, "free DIR even if it is in use; the process ends when its last file is closed")
	return cmd
}
