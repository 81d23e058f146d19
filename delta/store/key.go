package store

import (
	"context"
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"deltafs/delta/fault"
)

// Key is an object's name relative to a store's root, decoded, with slashes.
type Key string

// URI is a path as the log spells it: percent-encoded, and perhaps absolute.
type URI string

// URIOf returns the relative URI that decodes to key.
func URIOf(key Key) URI {
	return URI(uriEscaper.Replace((&url.URL{Path: string(key)}).EscapedPath()))
}

// A bare colon could make the first segment read as a scheme.
var uriEscaper = strings.NewReplacer(":", "%3A")

// KeyOf decodes uri and, if it names an object below the root, returns its key.
// All spellings of one object give one key. It sends no request.
func (s *Store) KeyOf(uri URI) (key Key, inside bool, err error) {
	if isPlain(string(uri)) {
		return Key(uri), true, nil
	}
	l, err := s.locate(uri)
	if err != nil {
		return "", false, err
	}
	key, inside = s.root.keyOf(l)
	if !inside && s.local != nil && l.Scheme == SchemeFile {
		// Either spelling may go through a symbolic link. Taking a live file for
		// an outside one would let vacuum delete it.
		root := Location{Scheme: SchemeFile, Path: s.family.realDir(s.root.Path)}
		l.Path = path.Join(s.family.realDir(path.Dir(l.Path)), path.Base(l.Path))
		key, inside = root.keyOf(l)
	}
	return key, inside, nil
}

// isPlain reports whether uri is certainly a clean relative path with no escapes, as most are.
func isPlain(uri string) bool {
	return uri != "" && uri[0] != '/' && uri[0] != '.' && uri[len(uri)-1] != '/' &&
		strings.IndexByte(uri, '%') < 0 && strings.IndexByte(uri, ':') < 0 && strings.IndexByte(uri, 0) < 0 &&
		!strings.Contains(uri, "/.") && !strings.Contains(uri, "//")
}

// locate returns the absolute location that uri names.
func (s *Store) locate(uri URI) (Location, error) {
	l := s.root
	if IsURL(string(uri)) {
		text := string(uri)
		if !strings.HasPrefix(text, "file:") {
			text, _, _ = strings.Cut(text, "?") // a query is never part of the name, and may be a signature
		}
		var err error
		if l, err = parseURL(text); err != nil {
			return l, fault.New(fault.Corrupt, "the log of %s has a bad absolute path: %s", s, err.Error())
		}
		return l, nil
	}
	decoded, err := url.PathUnescape(string(uri))
	if err != nil || decoded == "" || strings.IndexByte(decoded, 0) >= 0 {
		return l, fault.New(fault.Corrupt, "the log of %s has the path %q, which is not a valid URI", s, uri)
	}
	if decoded[0] == '/' {
		l.Path = "/"
	}
	return l.join(Key(decoded)), nil
}

// realDir returns dir without symbolic links, or as it is if it doesn't exist.
func (f *family) realDir(dir string) string {
	if known, ok := f.realDirs.Load(dir); ok {
		return known.(string)
	}
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		resolved = dir
	}
	f.realDirs.Store(dir, resolved)
	return resolved
}

// Resolve returns the store and key from which to read uri. Outside the root it
// is fault.Denied, unless Options.AllowExternal covers it.
func (s *Store) Resolve(ctx context.Context, uri URI) (*Store, Key, error) {
	key, inside, err := s.KeyOf(uri)
	if err != nil || inside {
		return s, key, err
	}
	l, err := s.locate(uri)
	if err != nil {
		return nil, "", err
	}
	for _, allowed := range s.family.allowed {
		if allowed.Path == l.Path {
			allowed.Path = path.Dir(allowed.Path)
		}
		if key, ok := allowed.keyOf(l); ok {
			// Opening settles the Azure account of a prefix that names none.
			if external, err := s.openExternal(ctx, allowed); err != nil || external.root.sameBucket(l) {
				return external, key, err
			}
		}
	}
	return nil, "", errOutside(l, s.root)
}

func errOutside(file, root Location) error {
	return fault.New(fault.Denied, "%s is outside the table %s; to read it, pass --allow-external %s", file, root, file.join(".."))
}

func (s *Store) openExternal(ctx context.Context, root Location) (*Store, error) {
	if root.Scheme == s.root.Scheme && root.Endpoint == "" && root.Account == s.root.Account {
		root.Endpoint, root.PathStyle = s.root.Endpoint, s.root.PathStyle
	}
	s.family.mu.Lock()
	defer s.family.mu.Unlock()
	opened, ok := s.family.external[root]
	if !ok {
		var err error
		if opened, err = s.family.open(ctx, root); err != nil {
			return nil, err
		}
		s.family.external[root] = opened
	}
	external := *opened
	external.intercept = s.intercept
	return &external, nil
}
