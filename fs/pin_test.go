package fs

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// Each script is one process's calls: a directory to list ("." is the top), "io"
// for a read or write, "open:DIR", "thread" to change threads, "commit" or "theirs" for a
// commit by it or another, "write" on another thread, or a pause. A
// listing that must begin a new walk is marked with "*"; "@N" gives the version it must get.
func TestWhereWalksBegin(t *testing.T) {
	for name, script := range map[string]string{
		"pyarrow, twice":                   "*. a b open:a io *. a b",
		"DuckDB, twice":                    "*. . a a b b open:a io *. . a a b b",
		"DuckDB's workers":                 "*. . a a open:a io thread b b c io c",
		"rglob that reads as it goes":      "*. . a open:a io a b open:b io b *.",
		"a slow walk":                      "*. a io 9m a/x io 9m b 11m *c",
		"cp -r of several":                 "*a open:a io b open:b io 2s *c",
		"a partition, then the top":        "*a *. a",
		"one partition after a walk":       "*. a b open:a *a io *a",
		"a poller that reports":            "*. io *. io *.",
		"a poller that sleeps":             "*. 600ms *.",
		"a poller that only lists":         "*. a . a . a . a *. a",
		"its own commit":                   "*. commit *. commit a@1",
		"its own commit, sideways":         "*a commit *b",
		"its child's commit":               "*. theirs write *.",
		"a stranger's commit":              "*. theirs . a",
		"another thread's writes":          "*. write . a",
		"a goroutine that changes threads": "*. commit thread *. thread a@1",
		"two threads":                      "*. theirs thread *. a@1 thread a@0 b@0 thread b@1",
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := pins{refresh: time.Second}
				var s step
				var latest head
				for i, word := range strings.Fields(script) {
					pause, err := time.ParseDuration(word)
					switch dir, opens := strings.CutPrefix(word, "open:"); {
					case err == nil:
						time.Sleep(pause)
					case opens:
						p.fileOpened(s.process, dir)(s.thread)
					case word == "io":
						s.calls++
					case word == "write": // by another thread
						s.effects++
					case word == "commit" || word == "theirs":
						time.Sleep(time.Millisecond)
						latest.version++
						p.committed(map[string]process{"commit": s.process, "theirs": 7}[word], time.Now())
					case word == "thread":
						s.thread ^= 1
					default:
						name, version, checked := strings.Cut(word, "@")
						s.dir = strings.Trim(name, "*.")
						h, continued := p.continueWalk(s)
						began := !continued
						if began {
							p.beginWalk(s, latest)
						}
						if began != (word[0] == '*') || checked && fmt.Sprint(h.version) != version {
							t.Fatalf("%s: word %d began a walk: %v, version %d", script, i, began, h.version)
						}
					}
				}
			})
		})
	}
}
