package export

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"path"
	"strings"
	"unicode/utf8"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/schema"
	"deltafs/delta/view"
)

const (
	extension = ".parquet"
	// maxName is the longest name that common filesystems take, so that copies work.
	maxName = 255
	// maxDirectoryPath leaves room in PATH_MAX for a mount point and a file's name.
	maxDirectoryPath = 3000
	// maxStem leaves room in a name for two suffixes and the extension.
	maxStem = maxName - 26 - len(extension)
)

// escape percent-encodes the bytes that aren't UTF-8, control characters and
// slashes. Other text stays as it is, because Spark decodes each
// escape as a character of its own.
func escape(text string) string {
	if plain(text) {
		return text
	}
	var b strings.Builder
	for text != "" {
		r, n := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && n == 1 || unsafeInName(r) {
			b.WriteString(escapeFirst(text[:1]))
		} else {
			b.WriteString(text[:n])
		}
		text = text[n:]
	}
	return b.String()
}

// plain reports whether text is ASCII that needs no escapes, as nearly every name is.
func plain(text string) bool {
	for i := range len(text) {
		if c := text[i]; c >= utf8.RuneSelf || unsafeInName(rune(c)) {
			return false
		}
	}
	return true
}

func unsafeInName(r rune) bool { return r < ' ' || r == 0x7f || r == '/' || r == '\\' }

// hiveEscape spells a partition column's name or value.
func hiveEscape(text string) string { return escape(delta.EscapePathName(text)) }

func escapeFirst(text string) string { return fmt.Sprintf("%%%02X%s", text[0], text[1:]) }

// visible escapes a leading character for which readers would skip the name.
func visible(name string) string {
	if strings.HasPrefix(name, "_") || strings.HasPrefix(name, ".") {
		return escapeFirst(name)
	}
	return name
}

// directoryName spells one partition value as column=value. It reports false if
// no name would be read back as that value.
func directoryName(field schema.Field, value column.Value) (string, bool) {
	text := delta.NullPartition
	if !value.Null {
		text = hiveEscape(column.Text(field.Type, value))
		if text == delta.NullPartition {
			return "", false
		}
		if strings.EqualFold(text, "null") {
			text = escapeFirst(text) // DuckDB takes the bare word for a null.
		}
	}
	name := visible(hiveEscape(field.Name)) + "=" + text
	return name, len(name) <= maxName
}

// fileNames names the files of one directory. Each keeps its stored base name,
// with a suffix if its rows are masked, if variant isn't empty, or if another
// file would have the same name.
func fileNames(files []view.File, variant string) []string {
	stems := make([]string, len(files))
	uses := make(map[string]int, len(files))
	for i, f := range files {
		stems[i] = stem(string(f.URI))
		if f.Masked() || variant != "" {
			stems[i] += suffix(4, variant, f.Key())
		}
		uses[stems[i]]++
	}
	names := make([]string, len(files))
	for i, name := range stems {
		if uses[name] > 1 {
			for try := 0; uses[name] > 0; try++ {
				name = stems[i] + suffix(8, fmt.Sprint(try), files[i].Key())
			}
			uses[name]++
		}
		names[i] = withExtension(name, string(files[i].URI))
	}
	return names
}

// withExtension shares the bytes of uri if that ends in the same name.
func withExtension(name, uri string) string {
	if rest, ok := strings.CutSuffix(uri, extension); ok && strings.HasSuffix(rest, name) {
		return uri[len(rest)-len(name):]
	}
	return name + extension
}

// stem returns the base name of a stored file, made safe, without its extension.
func stem(uri string) string {
	base := uri[strings.LastIndexByte(uri, '/')+1:]
	if strings.Contains(base, "%") {
		if decoded, err := url.PathUnescape(base); err == nil {
			base = decoded
		}
	}
	name := visible(escape(strings.TrimSuffix(base, extension)))
	if name == "" {
		return "part"
	}
	if len(name) > maxStem {
		return strings.ToValidUTF8(name[:maxStem], "")
	}
	return name
}

// otherName is another name, in the same directory, for a file that fileNames named.
func otherName(name string, try int) string {
	dir, base := path.Split(strings.TrimSuffix(name, extension))
	return dir + strings.ToValidUTF8(base[:min(len(base), maxStem)], "") + suffix(8, fmt.Sprint(try), name) + extension
}

func suffix(bytes int, salt, key string) string {
	sum := sha256.Sum256([]byte(salt + "\x00" + key))
	return "-" + hex.EncodeToString(sum[:bytes])
}
