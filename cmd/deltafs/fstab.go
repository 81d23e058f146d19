package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"deltafs/delta/fault"
)

// isMountHelper reports whether mount(8) ran this program, through a link, for type fuse.deltafs.
func isMountHelper(program string) bool { return filepath.Base(program) == "mount.fuse.deltafs" }

// runMountHelper does a background mount, and returns mount(8)'s exit code.
func runMountHelper(ctx context.Context, args []string) int {
	const badInvocation, mountFailure = 1, 32
	call, err := parseHelperCall(args)
	if err == nil {
		err = call.prepareEnvironment()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "mount.fuse.deltafs:", fault.Printable(err.Error()))
		return badInvocation
	}
	os.Args = append([]string{"deltafs"}, call.args...) // the background process is started with these
	if !call.fake && execute(ctx, call.args, os.Stdout, os.Stderr) != 0 {
		return mountFailure
	}
	return 0
}

// helperCall is what mount(8) asked for.
type helperCall struct {
	args    []string // for deltafs
	envFile string
	fake    bool
}

// genericOptions are for mount(8) and systemd, or hold anyway.
var genericOptions = []string{
	"", "defaults", "rw", "auto", "noauto", "nofail", "_netdev", "user", "users", "nouser", "owner", "group", "comment",
	"dev", "nodev", "suid", "nosuid", "exec", "noexec", "atime", "noatime", "relatime", "nodiratime", "async",
}

func parseHelperCall(args []string) (call helperCall, err error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	options := flags.StringSliceP("options", "o", nil, "")
	sloppy := flags.BoolP("sloppy", "s", false, "")
	flags.BoolVarP(&call.fake, "fake", "f", false, "")
	flags.BoolP("no-mtab", "n", false, "")
	flags.BoolP("verbose", "v", false, "")
	flags.StringP("types", "t", "", "")
	if flags.Parse(args) != nil || flags.NArg() != 2 {
		return call, fault.New(fault.Usage, "usage: mount -t fuse.deltafs SOURCE DIR [-o OPTION,...]")
	}
	known := mountCommand().Flags()
	call.args = []string{"mount", "--daemon"}
	for _, option := range *options {
		name, value, hasValue := strings.Cut(option, "=")
		flag := strings.ReplaceAll(name, "_", "-")
		switch {
		case name == "ro":
			call.args = append(call.args, "--read-only")
		case flag == "env-file":
			call.envFile = value
		case known.Lookup(flag) != nil && hasValue:
			call.args = append(call.args, "--"+flag+"="+value)
		case known.Lookup(flag) != nil && known.Lookup(flag).NoOptDefVal != "":
			call.args = append(call.args, "--"+flag)
		case !*sloppy && !slices.Contains(genericOptions, name) && !strings.HasPrefix(strings.ToLower(name), "x-"):
			return call, fault.New(fault.Usage, "option %q is unknown, or lacks its value; the options are the flags of deltafs mount", name)
		}
	}
	call.args = append(call.args, "--", flags.Arg(0), flags.Arg(1))
	return call, nil
}

// prepareEnvironment makes a mount at boot, which has no environment, the same as one by hand.
func (c helperCall) prepareEnvironment() error {
	defaults := map[string]string{"PATH": "/usr/local/bin:/usr/bin:/bin"}
	if me, err := user.Current(); err == nil {
		defaults["HOME"] = me.HomeDir
	}
	if os.Geteuid() == 0 {
		defaults["XDG_CACHE_HOME"], defaults["XDG_STATE_HOME"] = "/var/cache", "/var/lib"
	}
	for name, value := range defaults {
		if os.Getenv(name) == "" {
			_ = os.Setenv(name, value) // the names are valid
		}
	}
	if c.envFile == "" {
		return nil
	}
	text, err := os.ReadFile(c.envFile)
	if err != nil {
		return err
	}
	for i, line := range strings.Split(string(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, value, ok := strings.Cut(line, "=")
		if !ok || strings.ContainsAny(name, " \t") || os.Setenv(name, strings.Trim(value, `"'`)) != nil {
			return fault.New(fault.Usage, "line %d of %s isn't NAME=VALUE", i+1, c.envFile)
		}
	}
	return nil
}
