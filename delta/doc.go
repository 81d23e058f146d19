// Package delta reads and writes the log of a Delta Lake table.
//
// [Open] returns a [Table], which lists versions and their history and hands
// out a [Snapshot] for each: the version's protocol, schema and live files,
// grouped by partition. A snapshot is immutable and cheap, since neighbouring
// versions share their files. Statistics and the other details of a file are
// read from the log when first asked for.
//
// Everything here is safe for concurrent use. Errors carry a kind from package
// fault. To read a snapshot's rows, use package view.
package delta
