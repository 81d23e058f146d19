package main

import (
	"errors"

	"github.com/spf13/cobra"
)

// addWhereFlag declares --where. It may be given once: were the last of two to
// win, as with other flags, it would take more rows than meant.
func addWhereFlag(cmd *cobra.Command, where *string, usage string) {
	flags := cmd.Flags()
	flags.Func("where", usage, func(text string) error {
		if flags.Changed("where") {
			return errors.New("give --where once; join conditions with AND or OR")
		}
		*where = text
		return nil
	})
}
