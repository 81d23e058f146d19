package vacuum

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"deltafs/delta"
	"deltafs/delta/dv"
	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// A file is an object under the table's root.
type file struct {
	key     store.Key
	size    int64
	modTime time.Time
	link    bool

	mentioned, needed, doomed bool
}

// An inventory is one listing of everything under a table's root but its log.
type inventory struct {
	store  *store.Store
	all    []file
	byKey  map[store.Key]*file
	byName map[string][]*file // made on first need
	nested map[string]bool    // the roots of other tables, each with a final slash
}

func takeInventory(ctx context.Context, s *store.Store) (*inventory, error) {
	const log = string(delta.LogDir) + "/"
	in := &inventory{store: s, nested: map[string]bool{}}
	for o, err := range s.List(ctx, "", store.ListOptions{Recursive: true}) {
		if err != nil {
			return nil, err
		}
		if at := strings.Index(string(o.Key), "/"+log); at >= 0 {
			in.nested[string(o.Key[:at+1])] = true
		} else if !o.IsDir && !strings.HasPrefix(string(o.Key), log) {
			in.all = append(in.all, file{key: o.Key, size: o.Size, modTime: o.ModTime, link: o.Link})
		}
	}
	in.byKey = make(map[store.Key]*file, len(in.all))
	for i := range in.all {
		in.byKey[in.all[i].key] = &in.all[i]
	}
	return in, nil
}

// A reference is where the log says that a file is.
type reference struct {
	uri    store.URI
	key    store.Key
	inside bool  // the key is known, and under the root
	file   *file // nil unless it is listed
}

// each visits an action's data file and deletion vector file.
func (in *inventory) each(data store.URI, deleted *dv.Descriptor, visit func(reference) error) error {
	vectors, err := deleted.URI()
	if err != nil {
		return err
	}
	for _, uri := range [...]store.URI{data, vectors} {
		if uri == "" {
			continue
		}
		r := reference{uri: uri}
		if r.key, r.inside, err = in.store.KeyOf(uri); err != nil {
			return err
		}
		if r.inside {
			r.file = in.byKey[r.key]
		}
		if err := visit(r); err != nil {
			return err
		}
	}
	return nil
}

// spare keeps the file of a reference. One that seems to lie elsewhere may be a
// listed file under another name for the root (a bind mount, dbfs:/, a bucket's
// alias), so then every file with its base name is kept.
func (in *inventory) spare(r reference) {
	if r.file != nil {
		in.need(r.file)
		return
	}
	if in.byName == nil {
		in.byName = make(map[string][]*file, len(in.all))
		for i := range in.all {
			name := path.Base(string(in.all[i].key))
			in.byName[name] = append(in.byName[name], &in.all[i])
		}
	}
	withoutQuery, _, _ := strings.Cut(string(r.uri), "?")
	name := path.Base(delta.Add{Path: store.URI(withoutQuery)}.ID().Path)
	for _, f := range in.byName[name] {
		in.need(f)
	}
	delete(in.byName, name)
}

// need spares a file and, if it is a symbolic link, the one that has its bytes.
func (in *inventory) need(f *file) {
	if f.needed {
		return
	}
	f.needed = true
	if link, ok := in.store.LocalPath(f.key); f.link && ok {
		if target, err := os.Readlink(link); err == nil {
			if !filepath.IsAbs(target) {
				target = filepath.Join(filepath.Dir(link), target)
			}
			if key, inside, _ := in.store.KeyOf(store.URIOf(store.Key(target))); inside && in.byKey[key] != nil {
				in.need(in.byKey[key])
			}
		}
	}
}

// requireLive spares the files of s, which must be listed if they are under the root.
func (in *inventory) requireLive(s *delta.Snapshot) error {
	for live := range s.Files() {
		err := in.each(live.URI, live.DV, func(r reference) error {
			if r.inside && r.file == nil {
				return fault.New(fault.Corrupt, "%s needs the file %q, which a listing of the table doesn't show, so dead files can't be told from live ones", s, r.key)
			}
			in.spare(r)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

const changeDataDir = "_change_data"

// deletable returns a test of whether a key is in a place that belongs to the table.
func (in *inventory) deletable(s *delta.Snapshot) func(store.Key) bool {
	var partitionDirs []string
	for i := range s.PartitionSchema.Fields {
		partitionDirs = append(partitionDirs, delta.EscapePathName(s.PartitionSchema.Fields[i].PhysicalName(s.Mapping))+"=")
	}
	iceberg := s.Has(delta.IcebergCompatV1) || s.Has(delta.IcebergCompatV2)
	visible := func(dir string, top bool) bool {
		if top && iceberg && dir == "metadata" {
			return false
		}
		return !isHidden(dir) || top && dir == changeDataDir ||
			slices.ContainsFunc(partitionDirs, func(prefix string) bool { return strings.HasPrefix(dir, prefix) })
	}
	return func(key store.Key) bool {
		for rest := string(key); ; {
			name, below, isDir := strings.Cut(rest, "/")
			if !isDir {
				return !isHidden(name)
			}
			if !visible(name, len(rest) == len(key)) || in.nested[string(key[:len(key)-len(below)])] {
				return false
			}
			rest = below
		}
	}
}

func isHidden(name string) bool { return name == "" || name[0] == '.' || name[0] == '_' }

var vectorFile = regexp.MustCompile(`(^|/)deletion_vector_[0-9a-f-]{36}\.bin$`)

// isDeltaKind reports whether a Delta writer could have left a file of this name.
func isDeltaKind(key store.Key) bool {
	return strings.HasSuffix(string(key), ".parquet") || vectorFile.MatchString(string(key))
}
