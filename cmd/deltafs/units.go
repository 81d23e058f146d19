package main

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

// byteSize is a flag value such as 512MiB or 1GB, and prints as one.
type byteSize int64

func (b byteSize) String() string { return humanize.IBytes(uint64(b)) }

func (b *byteSize) Type() string { return "SIZE" }

func (b *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 512MiB or 2GiB", text)
	}
	*b = byteSize(n)
	return nil
}

// count spells a number of things: "1 file", "1,200 files".
func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
