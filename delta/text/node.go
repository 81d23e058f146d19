package text

import (
	"strings"

	"deltafs/delta/schema"
)

// node is a field at any depth, with the leaves under it.
type node struct {
	schema.Type
	name     string
	path     string // for messages
	key      []byte // `"name":`
	lead     []byte // key with the brace or comma before it, as an Encoder writes them
	def, rep uint8  // as in schema.Node
	lo, hi   int    // its leaves
	children []*node
	byName   map[string]int // a struct's children, in lower case
}

// newTree returns the struct whose fields are the schema's columns.
func newTree(s *schema.Schema) *node {
	root := &node{Type: s.Type()}
	root.grow(s, 0)
	return root
}

func (n *node) grow(s *schema.Schema, depth int) {
	n.hi = n.lo
	if !n.Kind.Nested() {
		n.hi++
		return
	}
	n.byName = make(map[string]int, len(n.Fields))
	for i, f := range n.Fields {
		child := &node{Type: f.Type, name: f.Name, path: f.Name, lo: n.hi}
		if depth > 0 {
			child.path = n.path + "." + f.Name
		}
		child.key = append(appendJSONString(nil, []byte(f.Name)), ':')
		child.grow(s, depth+1)
		if child.hi > child.lo {
			levels := s.Leaves[child.lo].Nodes[depth]
			child.def, child.rep = levels.Def, levels.Rep
		}
		n.hi = child.hi
		n.children = append(n.children, child)
		n.byName[strings.ToLower(f.Name)] = i
	}
}

// child finds a struct's field, trying first the one that is likely next.
func (n *node) child(name []byte, likely int) (int, bool) {
	if likely < len(n.children) && n.children[likely].name == string(name) {
		return likely, true
	}
	if i, ok := n.byName[string(name)]; ok {
		return i, true
	}
	i, ok := n.byName[strings.ToLower(string(name))]
	return i, ok
}

// keyedByName reports whether a map is written as a JSON object. One with nested
// keys is a list of [key, value] pairs.
func (n *node) keyedByName() bool { return n.Kind == schema.Map && !n.children[0].Kind.Nested() }
