package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"deltafs/delta/fault"
)

// report is what an operation found or did. With --json, and in a control file,
// it is marshalled; otherwise it prints itself, passing users' text through printable.
type report interface{ print(w io.Writer) }

// runner does an operation's work. args are those after TABLE. The report may be nil.
type runner func(ctx context.Context, s *session, args []string) (report, error)

// operation is a command whose first argument is TABLE. One definition serves
// the command line and, where there is one, the control file of that name.
type operation struct {
	use, short, long, example string

	args    cobra.PositionalArgs // checks the arguments after TABLE; nil allows none
	commits bool                 // takes --message and --retry-for

	// setup declares flags, and returns the runner that reads them. It is called
	// afresh for each run.
	setup func(cmd *cobra.Command) runner
}

var operations []operation

func registerOperation(op operation) {
	operations = append(operations, op)
	commands = append(commands, op.commandLine)
}

// command builds op's parser. When it runs, it hands done the report.
func (op operation) command(s *session, done func(report) error) *cobra.Command {
	cmd := &cobra.Command{Use: op.use, Short: op.short, Long: op.long, Example: op.example}
	cmd.Flags().SortFlags = false
	run := op.setup(cmd)
	if op.commits {
		s.addCommitFlags(cmd)
	}
	cmd.Flags().BoolVar(&s.json, "json", false, "report as JSON")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return fault.New(fault.Usage, "%s needs a TABLE", cmd.Name())
		case op.args != nil:
			return op.args(cmd, args[1:])
		case len(args) > 1:
			return fault.New(fault.Usage, "unexpected argument %q; quote a value that has spaces", args[1])
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s.location, s.stdout, s.stderr = args[0], cmd.OutOrStdout(), cmd.ErrOrStderr()
		defer s.close()
		result, err := run(cmd.Context(), s, args[1:])
		s.endProgress()
		if err != nil || result == nil {
			return err
		}
		return done(result)
	}
	return cmd
}

func (op operation) commandLine() *cobra.Command {
	s := &session{}
	cmd := op.command(s, func(result report) error {
		if s.json {
			return fault.WriteJSON(s.stdout, result)
		}
		result.print(s.stdout)
		return nil
	})
	cmd.Flags().StringArrayVar(&s.storeOptions.AllowExternal, "allow-external", nil,
		"open files outside the table that lie under `PREFIX` (repeatable)")
	return cmd
}
