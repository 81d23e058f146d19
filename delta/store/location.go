package store

import (
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"deltafs/delta/fault"
)

// The schemes of a Location. Each stands for all spellings of its kind of store.
const (
	SchemeFile  = "file"
	SchemeS3    = "s3"
	SchemeGCS   = "gs"
	SchemeAzure = "az"
)

var schemeAliases = map[string]string{
	"s3a": SchemeS3, "s3n": SchemeS3,
	"abfs": SchemeAzure, "abfss": SchemeAzure, "azblob": SchemeAzure, "wasb": SchemeAzure, "wasbs": SchemeAzure,
}

// Location is a parsed path or URL. It never holds a secret.
type Location struct {
	Scheme  string
	Bucket  string // or Azure container
	Account string // Azure storage account, if known
	Domain  string // what follows the Azure account and service in a host name, if given
	Path    string // decoded, clean and absolute

	// Set by the URL's query.
	Endpoint  string
	Region    string
	PathStyle bool
	Anonymous bool
}

var schemePattern = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]*):/`)

// ParseLocation reads a local path or a URL as a user gives it. Its errors
// don't repeat the text, which may hold a secret.
func ParseLocation(text string) (Location, error) {
	if text == "" {
		return Location{}, fault.New(fault.Usage, "the location is empty; give a path or a URL")
	}
	if !schemePattern.MatchString(text) {
		abs, err := filepath.Abs(text)
		return Location{Scheme: SchemeFile, Path: abs}, err
	}
	text, query, _ := strings.Cut(text, "?")
	l, err := parseURL(text)
	if err != nil {
		return Location{}, err
	}
	return l, l.setOptions(query)
}

// RealPath returns an absolute path without symbolic links, as far as it exists
// and answers: its end may be a dead mount point, or yet to be made.
func RealPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return resolved, err
	}
	parent, err := RealPath(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
}

// IsURL reports whether ParseLocation takes text as a URL rather than as a path.
func IsURL(text string) bool { return schemePattern.MatchString(text) }

var hostPattern = regexp.MustCompile(`^[a-zA-Z0-9$_][a-zA-Z0-9._-]*$`)

// parseURL reads a URL that has no query. Unlike url.Parse, it leaves '#' in the path.
func parseURL(text string) (Location, error) {
	scheme, rest, _ := strings.Cut(text, ":")
	l := Location{Scheme: strings.ToLower(scheme)}
	if canonical, ok := schemeAliases[l.Scheme]; ok {
		l.Scheme = canonical
	}
	if after, ok := strings.CutPrefix(rest, "//"); ok {
		l.Bucket, rest, _ = strings.Cut(after, "/")
	}
	if container, host, ok := strings.Cut(l.Bucket, "@"); ok && l.Scheme == SchemeAzure && hostPattern.MatchString(host) {
		l.Bucket = container
		l.Account, host, _ = strings.Cut(host, ".")
		_, l.Domain, _ = strings.Cut(host, ".")
	}
	switch l.Scheme {
	case SchemeFile:
		if l.Bucket != "" && l.Bucket != "localhost" {
			return Location{}, fault.New(fault.Usage, "a file URL can't name a host; write file:///path")
		}
		l.Bucket = ""
	case SchemeS3, SchemeGCS, SchemeAzure:
		if !hostPattern.MatchString(l.Bucket) {
			return Location{}, fault.New(fault.Usage,
				"the %s URL must start with a bucket name; credentials go in the environment", scheme)
		}
	default:
		l.Bucket = l.Bucket[strings.LastIndexByte(l.Bucket, '@')+1:]
	}
	decoded, err := url.PathUnescape(rest)
	if err != nil {
		return Location{}, fault.New(fault.Usage, "the %s URL has a bad %% escape; write a percent sign as %%25", scheme)
	}
	l.Path = path.Clean("/" + decoded)
	return l, nil
}

func (l *Location) setOptions(query string) error {
	options, err := url.ParseQuery(query)
	for name := range options {
		if err != nil {
			break
		}
		switch value := options.Get(name); name {
		case "endpoint":
			if l.Endpoint, err = ParseEndpoint(value); err != nil {
				return err
			}
		case "region":
			l.Region = value
		case "use_path_style":
			l.PathStyle, err = strconv.ParseBool(value)
		case "anonymous":
			l.Anonymous, err = strconv.ParseBool(value)
		default:
			err = fault.Usage
		}
	}
	if err != nil {
		return fault.New(fault.Usage, "%s: a URL's query may set only endpoint=URL, region=NAME, "+
			"use_path_style=true and anonymous=true; credentials go in the environment", l)
	}
	return nil
}

// ParseEndpoint checks a server's base URL, and returns it without a final slash.
func ParseEndpoint(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return "", fault.New(fault.Usage, "an endpoint must be http[s]://HOST[:PORT][/PATH], without credentials")
	}
	return strings.TrimRight(text, "/"), nil
}

// String returns a path or URL that names the same place, without the options.
func (l Location) String() string {
	if l.Scheme == SchemeFile {
		return l.Path
	}
	escaped := urlEscaper.Replace(strings.TrimSuffix(l.Path, "/"))
	if l.Domain != "" {
		return "abfss://" + l.Bucket + "@" + l.Account + ".dfs." + l.Domain + escaped
	}
	return l.Scheme + "://" + l.Bucket + escaped
}

var urlEscaper = strings.NewReplacer("%", "%25", "?", "%3F")

func (l Location) join(key Key) Location {
	l.Path = path.Join(l.Path, string(key))
	return l
}

func (l Location) sameBucket(other Location) bool {
	return l.Scheme == other.Scheme && l.Bucket == other.Bucket &&
		(l.Account == other.Account || l.Account == "" || other.Account == "")
}

// keyOf returns the key of other if it lies below l.
func (l Location) keyOf(other Location) (Key, bool) {
	key, ok := strings.CutPrefix(other.Path, dirPrefix(l.Path))
	if !ok || key == "" || !l.sameBucket(other) {
		return "", false
	}
	return Key(key), true
}
