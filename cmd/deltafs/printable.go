package main

import (
	"strings"

	"deltafs/delta/fault"
)

// printable makes one line of users' text safe to show on a terminal.
var printable = fault.Printable

// printableLines is printable for text that may have several lines.
func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}
