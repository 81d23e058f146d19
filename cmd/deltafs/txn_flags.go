package main

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"deltafs/delta"
	"deltafs/delta/fault"
)

// addTxnFlags declares --txn and --read-version. The function it returns gives
// the session's commit options, with what they say.
func addTxnFlags(cmd *cobra.Command) func(*session) (delta.CommitOptions, error) {
	flags := cmd.Flags()
	txn := flags.String("txn", "", "do nothing if `APP:N`, or a later N, is already committed")
	readVersion := flags.Int64("read-version", 0, "fail on a conflict with any commit since version `N`, on which this is based")
	return func(s *session) (delta.CommitOptions, error) {
		options := s.commitOptions()
		if flags.Changed("read-version") {
			options.ReadVersion = readVersion
		}
		if flags.Changed("txn") {
			colon := strings.LastIndexByte(*txn, ':')
			n, err := strconv.ParseInt((*txn)[colon+1:], 10, 64)
			if colon <= 0 || err != nil || n < 0 {
				return options, fault.New(fault.Usage, "--txn %q: expected a name and a number, as in nightly:42", *txn)
			}
			options.AppID, options.AppVersion = (*txn)[:colon], n
		}
		return options, nil
	}
}
