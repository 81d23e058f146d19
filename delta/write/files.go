package write

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"deltafs/delta/fault"
	"deltafs/delta/text"
)

// inputFile is one data file of an input, and what its path says.
type inputFile struct {
	name string // for messages
	path string
	info fs.FileInfo

	parquet bool
	format  text.Format
	gzipped bool

	directories []pathValue
}

// pathValue is a column=value directory.
type pathValue struct {
	column, text string
	// above marks a directory over the path that was named. It may have nothing
	// to do with the table, so it only supplies a partition column that the file lacks.
	above bool
}

// findFiles lists the data files that paths name, in a stable order. Relative
// paths start at dir.
func findFiles(dir string, paths []string) ([]*inputFile, error) {
	var files []*inputFile
	seen := map[string]bool{}
	for _, name := range paths {
		found, err := filesUnder(dir, filepath.Clean(name))
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fault.New(fault.Rejected, "%s holds no data files (names that start with . or _ are never data)", name)
		}
		for _, f := range found {
			absolute, err := filepath.Abs(f.path)
			if err != nil {
				return nil, err
			}
			if seen[absolute] {
				return nil, fault.New(fault.Usage, "%s is named twice, which would double its rows", f.name)
			}
			seen[absolute] = true
		}
		files = append(files, found...)
	}
	if len(files) == 0 {
		return nil, fault.New(fault.Usage, "name at least one file or directory")
	}
	return files, nil
}

func filesUnder(dir, name string) ([]*inputFile, error) {
	path := name
	if !filepath.IsAbs(name) {
		path = filepath.Join(dir, name)
	}
	info, err := os.Lstat(path)
	if err != nil {
		return nil, openError(name, err)
	}
	var directories []pathValue
	for part := range strings.SplitSeq(filepath.Dir(name), string(filepath.Separator)) {
		if value, ok := parseDirectory(part); ok {
			value.above = true
			directories = append(directories, value)
		}
	}
	if !info.IsDir() && hidden(info) {
		return nil, fault.New(fault.Rejected, "%s: names that start with . or _ are never data; rename it", name)
	}
	var files []*inputFile
	err = walk(inputFile{name: name, path: path, info: info, directories: directories}, true, &files)
	return files, err
}

func walk(at inputFile, named bool, files *[]*inputFile) error {
	switch mode := at.info.Mode(); {
	case mode&fs.ModeSymlink != 0:
		return fault.New(fault.Rejected, "%s is a symbolic link; give the file itself", at.name)
	case mode.IsRegular():
		if err := at.identify(); err != nil {
			return err
		}
		*files = append(*files, &at)
		return nil
	case !mode.IsDir():
		return fault.New(fault.Rejected, "%s is not a regular file; save its contents to one first", at.name)
	}

	if value, ok := parseDirectory(at.info.Name()); ok {
		value.above = named
		at.directories = append(slices.Clip(at.directories), value)
	}
	entries, err := os.ReadDir(at.path)
	if err != nil {
		return openError(at.name, err)
	}
	for _, entry := range entries {
		child := inputFile{
			name: filepath.Join(at.name, entry.Name()), path: filepath.Join(at.path, entry.Name()),
			directories: at.directories,
		}
		if child.info, err = entry.Info(); err != nil {
			return openError(child.name, err)
		}
		if entry.Name() == "_delta_log" {
			return fault.New(fault.Rejected,
				"%s is a Delta table, whose files include rows that are no longer in it; run deltafs export on it and commit the result", at.name)
		}
		if hidden(child.info) {
			continue
		}
		if err := walk(child, false, files); err != nil {
			return err
		}
	}
	return nil
}

// hidden tells markers, checksums and unfinished work from data. A partition
// column's name may start with an underscore.
func hidden(info fs.FileInfo) bool {
	name := info.Name()
	return name[0] == '.' && name != "." && name != ".." || name[0] == '_' && (!info.IsDir() || !strings.Contains(name, "="))
}

func (f *inputFile) identify() error {
	name := strings.ToLower(f.info.Name())
	if stem, gzipped := strings.CutSuffix(name, ".gz"); strings.HasSuffix(stem, ".parquet") {
		f.parquet, f.gzipped = true, gzipped
		return nil
	}
	var known bool
	if f.format, f.gzipped, known = text.FormatOf(name); !known {
		return fault.New(fault.Rejected,
			"%s is of an unknown kind: expected a name that ends in .parquet, .csv, .tsv or .jsonl, with or without .gz; remove or rename it", f.name)
	}
	return nil
}

// parseDirectory reads column=value, undoing the percent escapes of Hive paths.
func parseDirectory(name string) (pathValue, bool) {
	column, value, ok := strings.Cut(name, "=")
	return pathValue{column: unescape(column), text: unescape(value)}, ok && column != ""
}

// unescape leaves text as it is when it is not validly escaped, as in "50%".
func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

// open returns the file that was listed, or an error if it has since changed.
func (f *inputFile) open() (*os.File, error) {
	file, err := os.OpenFile(f.path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, openError(f.name, err)
	}
	if err := f.checkUnchanged(file); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func (f *inputFile) checkUnchanged(file *os.File) error {
	now, err := file.Stat()
	if err != nil {
		return err
	}
	if !os.SameFile(now, f.info) || now.Size() != f.info.Size() || !now.ModTime().Equal(f.info.ModTime()) {
		return fault.New(fault.Rejected, "%s changed while it was being read; commit it once its writer has finished", f.name)
	}
	return nil
}

func openError(name string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fault.New(fault.NotFound, "%s does not exist", name)
	case errors.Is(err, fs.ErrPermission):
		return fault.New(fault.Denied, "%s: %w", name, fs.ErrPermission)
	default:
		return err
	}
}
