package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"deltafs/delta/fault"
	"deltafs/fs"
)

// daemonVariable marks the background process. Its descriptor 3 is a pipe, on
// which it sends one startup.
const daemonVariable = "DELTAFS_DAEMON"

// startup is how a background mount's start went.
type startup struct {
	Error string
	Usage bool
}

func init() {
	mountHooks = append(mountHooks, func(cmd *cobra.Command) mountHook {
		var background bool
		if cmd.Name() == "mount" {
			cmd.Flags().BoolVar(&background, "daemon", false, "run in the background, and return once the mount is ready")
		}
		logs := declareLogFlags(cmd)
		return func(ctx context.Context, m *mounting, next func() error) error {
			detached := background && os.Getenv(daemonVariable) != ""
			if background && !detached {
				return runDetached(ctx)
			}
			serve := func() error { return logs.around(m, cmd.ErrOrStderr(), detached, next) }
			if detached {
				return reportStartup(m, serve)
			}
			m.Ready = append(m.Ready, func(*fs.Server) error { return notifySystemd() })
			return serve()
		}
	})
}

// runDetached runs this command again in its own session, and waits until that
// has mounted or failed.
func runDetached(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	report, childEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer report.Close()
	child := &exec.Cmd{
		Path: self, Args: os.Args, Env: append(os.Environ(), daemonVariable+"=1"),
		ExtraFiles: []*os.File{childEnd}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = child.Start()
	_ = childEnd.Close()
	if err != nil {
		return fmt.Errorf("start the background process: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = child.Process.Signal(syscall.SIGTERM) })()

	var outcome startup
	silent := json.NewDecoder(report).Decode(&outcome) != nil
	if !silent && outcome.Error == "" && ctx.Err() == nil {
		return nil
	}
	_ = child.Wait() // its report, or its state, says more
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case silent:
		return fmt.Errorf("the background process ended before it mounted (%s); try without --daemon", child.ProcessState)
	case outcome.Usage:
		return fault.New(fault.Usage, "%s", outcome.Error)
	}
	return errors.New(outcome.Error)
}

// reportStartup runs serve in the background process, and tells the waiting one how the start went.
func reportStartup(m *mounting, serve func() error) error {
	const descriptor = 3
	syscall.CloseOnExec(descriptor) // a credential helper must not hold the pipe open
	_ = os.Unsetenv(daemonVariable)
	pipe := os.NewFile(descriptor, "startup")
	send := func(outcome startup) {
		// This fails if the other end is gone, or has had its report.
		_ = json.NewEncoder(pipe).Encode(outcome)
		_ = pipe.Close()
	}
	m.Ready = append(m.Ready, func(*fs.Server) error {
		send(startup{})
		return nil
	})
	err := serve()
	if err != nil {
		send(startup{err.Error(), errors.Is(err, fault.Usage)})
	}
	return err
}

// notifySystemd lets a unit of Type=notify count as started.
func notifySystemd() error {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return nil
	}
	conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: socket, Net: "unixgram"})
	if err == nil {
		defer conn.Close()
		_, err = conn.Write([]byte("READY=1"))
	}
	if err != nil {
		return fmt.Errorf("tell systemd that the mount is ready: %w", err)
	}
	return nil
}
