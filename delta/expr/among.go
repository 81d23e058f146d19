package expr

import (
	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// Domain is the values that a primitive column or struct field may have.
type Domain struct {
	Path []string
	// Values lists them. If it is nil, they are those from Min to Max.
	Values   []column.Value
	Min, Max column.Value
}

// Among returns the condition that each column's value is in its domain.
func Among(s *schema.Schema, domains []Domain) (*Program, error) {
	e := &Expr{text: "the input's keys", root: literal(schema.Bool, "true")}
	return e.program(s, func(b *binder, all *term) *term {
		for _, d := range domains {
			op, values, args := opIn, d.Values, []*term{b.column(d.Path)}
			if values == nil {
				op, values = opBetween, []column.Value{d.Min, d.Max}
			}
			for _, value := range values {
				args = append(args, constant(args[0].typ, value))
			}
			all = b.call("and", all, b.call(op, args...))
		}
		return all
	})
}
