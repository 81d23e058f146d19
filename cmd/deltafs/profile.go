package main

import (
	"fmt"
	"os"
	"runtime/pprof"
)

// profiled runs a command, leaving its CPU profile in the directory $DELTAFS_PROFILES if that is set.
func profiled(run func() (exitCode int)) int {
	dir := os.Getenv("DELTAFS_PROFILES")
	if dir == "" {
		return run()
	}
	file, err := os.CreateTemp(dir, "deltafs-*.prof")
	if err == nil {
		defer file.Close()
		err = pprof.StartCPUProfile(file)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "deltafs: DELTAFS_PROFILES must name a writable directory:", err)
		return 2
	}
	defer pprof.StopCPUProfile()
	return run()
}
