package fs

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// Each script is one process's calls: a directory to list ("." is the top), "io"
// for a read or write, "open:DIR", "thread" to change threads, or a pause. A
// listing that must begin a new walk is marked with "*".
func TestWhereWalksBegin(t *testing.T) {
	for name, script := range map[string]string{
		"pyarrow, twice":              "*. a b open:a io *. a b",
		"DuckDB, twice":               "*. . a a b b open:a io *. . a a b b",
		"DuckDB's workers":            "*. . a a open:a io thread b b c io c",
		"rglob that reads as it goes": "*. . a open:a io a b open:b io b *.",
		"a slow walk":                 "*. a io 9m a/x io 9m b 11m *c",
		"cp -r of several":            "*a open:a io b open:b io 2s *c",
		"a partition, then the top":   "*a *. a",
		"one partition after a walk":  "*. a b open:a *a io *a",
		"a poller that reports":       "*. io *. io *.",
		"a poller that sleeps":        "*. 600ms *.",
		"a poller that only lists":    "*. a . a . a . a *. a",
		"two threads":                 "*. thread *. a thread a b thread b",
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var p pins
				var s step
				for i, word := range strings.Fields(script) {
					pause, err := time.ParseDuration(word)
					switch dir, opens := strings.CutPrefix(word, "open:"); {
					case err == nil:
						time.Sleep(pause)
					case opens:
						p.fileUsed(s.process, dir, true)
					case word == "io":
						s.calls++
					case word == "thread":
						s.thread ^= 1
					default:
						s.dir = strings.Trim(word, "*.")
						_, continued := p.continueWalk(s)
						began := !continued
						if began {
							p.beginWalk(s, head{})
						}
						if began != (word[0] == '*') {
							t.Fatalf("%s: word %d began a walk: %v", script, i, began)
						}
					}
				}
			})
		})
	}
}
