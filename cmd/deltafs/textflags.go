package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"deltafs/delta/text"
)

// addTextFlags adds the flags that settle what CSV, TSV and JSON Lines leave open.
func addTextFlags(cmd *cobra.Command, o *text.Options) {
	flags := cmd.Flags()
	flags.Func("date-order", "how to read 02/06/2024: `ORDER` is dmy or mdy",
		choose(&o.DateOrder, map[string]text.DateOrder{"dmy": text.DayFirst, "mdy": text.MonthFirst}))
	flags.Func("decimal-mark", "how to read 1.234 and 1,234: `MARK` is point or comma",
		choose(&o.DecimalMark, map[string]byte{"point": '.', "comma": ','}))
	flags.Func("timezone", "`ZONE` of timestamps in text that have no offset, such as Europe/Berlin (default UTC)", func(name string) (err error) {
		o.Zone, err = time.LoadLocation(name)
		return err
	})
	flags.Func("delimiter", "`CHAR` between fields, or tab (default: the header's)", func(value string) error {
		if value == "tab" || value == `\t` {
			value = "\t"
		}
		if len(value) != 1 || value[0] > '~' || strings.ContainsAny(value, "\" \r\n\x00") {
			return errors.New("give one ASCII character other than a quote or a space, or tab")
		}
		o.Delimiter = value[0]
		return nil
	})
	flags.Func("quoting", "how a field holds a quote: `STYLE` is double (the default), backslash or none",
		choose(&o.Quoting, map[string]text.Quoting{"double": text.DoubledQuotes, "backslash": text.BackslashQuotes, "none": text.NoQuotes}))
	flags.IntVar(&o.SkipLines, "skip-lines", 0, "skip `N` lines above the header (default: find the header)")
	flags.BoolVar(&o.NoHeader, "no-header", false, "there is no header: fields are the table's columns, in order")
	flags.StringArrayVar(&o.Nulls, "null", nil, "unquoted `TEXT` that means null, such as NULL or NA (repeatable)")
	flags.BoolVar(&o.Trim, "trim", false, "drop spaces around unquoted strings")
	flags.BoolVar(&o.KeepEmptyRows, "keep-empty-rows", false, "read a row of empty fields as nulls instead of skipping it")
}

// choose returns a flag's parser that sets target to one of the named values.
func choose[T any](target *T, named map[string]T) func(string) error {
	return func(name string) error {
		value, ok := named[strings.ToLower(name)]
		if !ok {
			return fmt.Errorf("use one of %s", strings.Join(slices.Sorted(maps.Keys(named)), ", "))
		}
		*target = value
		return nil
	}
}
